// The query of query.cu, and two ways for a process to ask it: through a pool, or with a context and a table of its own.
#ifndef BENCHES_QUERY_H
#define BENCHES_QUERY_H

#include <stdbool.h>

#include <cuhold.h>

#include "driver.h"

#define OK(call) ((call) == CUHOLD_OK ? (void)0 : FAIL("%s", cuhold_last_error()))
#define QUERY_KERNELS "benches/query.ptx"

enum { TIMEOUT_MS = 20000, LISTS = 4096, BLOCK = 256 };

typedef struct {
  uint64_t list, salt, faults;
} query;

static size_t table_bytes;

static uint32_t pairs_in_list(void) { return table_bytes / LISTS / 16; }
static uint32_t query_threads(void) { return pairs_in_list() < BLOCK ? 32 : BLOCK; }
static uint32_t query_blocks(void) { return (pairs_in_list() + query_threads() - 1) / query_threads(); }

static query random_query(void) { return (query){random_bits() % LISTS, random_bits(), false}; }

static uint64_t right_answer(query asked) {
  uint64_t pairs = pairs_in_list(), first = asked.list * 2 * pairs;
  return pairs * (2 * first + 2 * pairs - 1 + asked.salt);
}

// Makes a pool on the first GPU, with the table and the job, which it publishes.
static cuhold_job serve_table(cuhold_instance instance, const char *path_or_null, cuhold_pool *pool) {
  cuhold_pool_options options = CUHOLD_POOL_OPTIONS_INIT;
  options.ordinals = (uint32_t[]){0};
  options.ordinal_count = 1;
  OK(cuhold_pool_create(instance, &options, pool));
  char *ptx = read_text(QUERY_KERNELS);
  OK(cuhold_pool_load(*pool, ptx, strlen(ptx)));
  free(ptx);

  uint32_t table;
  uint64_t *words = allocate(table_bytes);
  for (size_t i = 0; i < table_bytes / 8; i++) words[i] = i;
  OK(cuhold_pool_constant(*pool, words, table_bytes, &table));
  free(words);

  cuhold_job job;
  cuhold_launch_config config = cuhold_launch_1d(query_blocks() * query_threads(), query_threads());
  cuhold_arg args[] = {cuhold_arg_constant(table), cuhold_arg_u32(pairs_in_list()), cuhold_arg_input(0),
                       cuhold_arg_output(0)};
  OK(cuhold_job_create(*pool, &(cuhold_step){"query", &config, args, 4}, 1, &job));
  OK(cuhold_pool_listen(*pool, path_or_null, &(cuhold_named_job){"query", job}, 1, NULL));
  return job;
}

static cuhold_status ask_pool(cuhold_job job, query asked, uint64_t *sum) {
  cuhold_ticket ticket;
  cuhold_run run = CUHOLD_RUN_INIT;
  run.inputs = &(cuhold_input){&asked, sizeof asked};
  run.output_bytes = &(uint64_t){sizeof *sum};
  run.input_count = run.output_count = 1;
  cuhold_status status = cuhold_job_submit(job, &run, TIMEOUT_MS, &ticket);
  if (status == CUHOLD_OK) status = cuhold_ticket_wait(ticket, TIMEOUT_MS);
  if (status == CUHOLD_OK) status = cuhold_ticket_read(ticket, 0, 0, sum, sizeof *sum);
  cuhold_close(ticket.id);
  return status;
}

// The raw driver's side. One copy takes the query up and zeroes the sum.
static struct {
  void *stream, *kernel;
  uint64_t table, on_gpu;
  struct {
    query asked;
    uint64_t sum;
  } *pinned;
} own;

static void open_own_context(void) {
  void *module, *fill;
  uint64_t words = table_bytes / 8;
  load_driver();
  enter_context();
  char *ptx = read_text(QUERY_KERNELS);
  CU(cuModuleLoadData(&module, ptx));
  free(ptx);
  CU(cuModuleGetFunction(&own.kernel, module, "query"));
  CU(cuModuleGetFunction(&fill, module, "fill_table"));
  CU(cuStreamCreate(&own.stream, CU_STREAM_NON_BLOCKING));
  CU(cuMemAlloc_v2(&own.table, table_bytes));
  CU(cuMemAlloc_v2(&own.on_gpu, sizeof *own.pinned));
  CU(cuMemHostAlloc((void **)&own.pinned, sizeof *own.pinned, 0));
  CU(cuLaunchKernel(fill, 16 * query_blocks(), 1, 1, query_threads(), 1, 1, 0, own.stream,
                    (void *[]){&own.table, &words}, NULL));
}

static uint64_t ask_own_context(query asked) {
  uint32_t pairs = pairs_in_list();
  uint64_t sum = own.on_gpu + sizeof asked;
  own.pinned->asked = asked;
  own.pinned->sum = 0;
  CU(cuMemcpyHtoDAsync_v2(own.on_gpu, own.pinned, sizeof *own.pinned, own.stream));
  CU(cuLaunchKernel(own.kernel, query_blocks(), 1, 1, query_threads(), 1, 1, 0, own.stream,
                    (void *[]){&own.table, &pairs, &own.on_gpu, &sum}, NULL));
  CU(cuMemcpyDtoHAsync_v2(&own.pinned->sum, sum, sizeof own.pinned->sum, own.stream));
  CU(cuStreamSynchronize(own.stream));
  return own.pinned->sum;
}

#endif
