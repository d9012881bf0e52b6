// The background worker, which owns the pool. An error ends it, and the postmaster starts another a second later.
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "nearest.h"

static cuhold_instance cuda;

// Disconnects the backends and removes the socket.
static void shut_down(int code pg_attribute_unused(), Datum unused pg_attribute_unused()) {
  if (cuhold_shutdown(cuda, 5000) != CUHOLD_OK) ereport(LOG, errmsg("%s", cuhold_last_error()));
}

static void load_kernel(cuhold_pool pool) {
  char share[MAXPGPATH], *path, *ptx;
  FILE *file;
  long bytes;

  get_share_path(my_exec_path, share);
  path = psprintf("%s/extension/nearest.ptx", share);
  file = AllocateFile(path, PG_BINARY_R);
  if (!file || fseek(file, 0, SEEK_END) != 0 || (bytes = ftell(file)) < 0)
    ereport(ERROR, errcode_for_file_access(), errmsg("could not open \"%s\": %m", path));
  rewind(file);
  ptx = palloc(bytes);
  if (fread(ptx, bytes, 1, file) != 1) ereport(ERROR, errmsg("could not read \"%s\"", path));
  FreeFile(file);
  nearest_check(cuhold_pool_load(pool, ptx, bytes));
}

static cuhold_arg make_constant(cuhold_pool pool, const void *data, size_t bytes) {
  uint32_t index;

  nearest_check(cuhold_pool_constant(pool, data, bytes, &index));
  return cuhold_arg_constant(index);
}

// Copies a query's rows to the GPU, where they outlive faults, and makes the job that searches them.
static cuhold_job make_job(cuhold_pool pool, const SPITupleTable *result, int rows) {
  size_t room = Max(rows, 1); // A launch cannot be empty.
  size_t table_bytes = room * nearest_dimensions * sizeof(float), id_bytes = room * sizeof(int32);
  float *table = palloc_extended(table_bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
  int32 *ids = palloc_extended(id_bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
  cuhold_job job;

  for (int row = 0; row < rows; row++) {
    bool has_no_id, has_no_vector;
    Datum id = SPI_getbinval(result->vals[row], result->tupdesc, 1, &has_no_id);
    Datum array = SPI_getbinval(result->vals[row], result->tupdesc, 2, &has_no_vector);
    const float *vector;

    CHECK_FOR_INTERRUPTS();
    if (has_no_id || has_no_vector) ereport(ERROR, errmsg("nearest.query gave a null"));
    ids[row] = DatumGetInt32(id);
    vector = nearest_vector(array);
    for (int i = 0; i < nearest_dimensions; i++) table[i * room + row] = vector[i];
  }

  {
    cuhold_launch_config config = cuhold_launch_1d(room, 256);
    cuhold_arg args[] = {make_constant(pool, table, table_bytes),
                         make_constant(pool, ids, id_bytes),
                         cuhold_arg_i32(rows),
                         cuhold_arg_i32(nearest_dimensions),
                         cuhold_arg_input(0),
                         cuhold_arg_output(0)};

    nearest_check(cuhold_job_create(pool, &(cuhold_step){"nearest", &config, args, lengthof(args)}, 1, &job));
  }
  return job;
}

// The transaction's end frees all that this allocates on the host.
static cuhold_job load(cuhold_pool pool) {
  cuhold_job job;

  SetCurrentStatementStartTimestamp();
  StartTransactionCommand();
  SPI_connect();
  PushActiveSnapshot(GetTransactionSnapshot());
  if (SPI_execute(nearest_query, true, 0) != SPI_OK_SELECT || SPI_processed > INT_MAX ||
      SPI_gettypeid(SPI_tuptable->tupdesc, 1) != INT4OID || SPI_gettypeid(SPI_tuptable->tupdesc, 2) != FLOAT4ARRAYOID)
    ereport(ERROR, errmsg("nearest.query must select an integer and a real[], from at most %d rows", INT_MAX));
  load_kernel(pool);
  job = make_job(pool, SPI_tuptable, SPI_processed);
  SPI_finish();
  PopActiveSnapshot();
  CommitTransactionCommand();
  return job;
}

void nearest_worker(Datum unused pg_attribute_unused()) {
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  cuhold_listen_options serving = CUHOLD_LISTEN_OPTIONS_INIT;
  cuhold_pool pool;

  pqsignal(SIGTERM, die);
  BackgroundWorkerUnblockSignals();
  BackgroundWorkerInitializeConnection(nearest_database, NULL, 0);

  // The driver stays out of the server's processes, where a crash would make the postmaster end every session.
  options.mode = CUHOLD_MODE_ISOLATED;
  nearest_check(cuhold_init(&options, &cuda));
  before_shmem_exit(shut_down, 0);
  // So that SIGTERM need not wait for the GPU to open, or for a large table to reach it.
  nearest_check(cuhold_set_cancel_flag((const uint32_t *)&ProcDiePending));
  nearest_check(cuhold_pool_create(cuda, NULL, &pool));
  serving.max_clients = Min(MaxBackends, 4096);
  nearest_check(cuhold_pool_listen(pool, SOCKET_PATH, &(cuhold_named_job){"nearest", load(pool)}, 1, &serving));

  // cuhold's threads do the serving. They block all signals, and never call PostgreSQL.
  for (;;) {
    CHECK_FOR_INTERRUPTS();
    WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0, PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
  }
}
