// A program written against version 0.1, which uses every struct that can grow. Never change it to make it pass.
#include <cuhold.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds) ((holds) ? (void)0 : fail(__LINE__, #holds))
#define OK(call) CHECK((call) == CUHOLD_OK)
// Declares `name.it`, followed by bytes that a later library must neither read nor write.
#define FENCED(type, name, init) struct { type it; uint64_t fence; } name = {init, UINT64_MAX}
#define FILLS(name, call) (OK(call), CHECK(name.it.struct_size == sizeof name.it && name.fence == UINT64_MAX))

static const double A[] = {1, 2}, B[] = {3, 6}, MEAN[] = {2, 4};
static char ptx[1 << 14];

static void fail(int line, const char *what) {
  fprintf(stderr, "host.c:%d: %s (%s)\n", line, what, cuhold_last_error());
  exit(1);
}

static void add_bytes(void *total, const cuhold_handle_info *handle) {
  if (strcmp(handle->label, "data") == 0) *(uint64_t *)total += handle->bytes;
}

static int32_t restore(void *calls, cuhold_device device) { return ++*(int *)calls, cuhold_check(device.id); }
static void release(void *calls) { *(int *)calls += 10; }

static void use_device(cuhold_instance cuda, int *calls) {
  cuhold_device gpu;
  cuhold_stream stream;
  cuhold_module module;
  cuhold_kernel mean;
  cuhold_buffer data;
  double result[2];
  OK(cuhold_device_open(cuda, 0, &gpu));
  OK(cuhold_stream_create(gpu, &stream));
  OK(cuhold_module_load(gpu, ptx, strlen(ptx), &module));
  OK(cuhold_module_kernel(module, "mean", &mean));
  OK(cuhold_buffer_alloc(gpu, 48, &data));
  OK(cuhold_upload(stream, data, 0, A, 16, CUHOLD_FOREVER));
  OK(cuhold_upload(stream, data, 16, B, 16, CUHOLD_FOREVER));
  FENCED(cuhold_launch_config, config, cuhold_launch_1d(2, 32));
  cuhold_arg args[] = {cuhold_arg_buffer(data), cuhold_arg_buffer_at(data, 16), cuhold_arg_buffer_at(data, 32),
                       cuhold_arg_i32(2)};
  CHECK(cuhold_launch(stream, mean, &config.it, args, 3) == CUHOLD_ERR_INVALID_ARGUMENT);
  OK(cuhold_launch(stream, mean, &config.it, args, 4));
  OK(cuhold_download(stream, data, 32, result, 16, CUHOLD_FOREVER));
  CHECK(memcmp(result, MEAN, 16) == 0);

  FENCED(cuhold_device_info, device, CUHOLD_DEVICE_INFO_INIT);
  FENCED(cuhold_kernel_info, kernel, CUHOLD_KERNEL_INFO_INIT);
  FENCED(cuhold_memory_info, memory, CUHOLD_MEMORY_INFO_INIT);
  FENCED(cuhold_health, health, CUHOLD_HEALTH_INIT);
  FILLS(device, cuhold_device_describe(0, &device.it));
  FILLS(device, cuhold_device_properties(gpu, &device.it));
  FILLS(kernel, cuhold_kernel_properties(mean, &kernel.it));
  FILLS(memory, cuhold_device_memory(gpu, &memory.it));
  CHECK(device.it.warp_size == 32 && kernel.it.max_block_threads == 1024 && memory.it.buffer_bytes == 48);
  uint64_t labelled = 0;
  OK(cuhold_handle_label(data.id, "data"));
  OK(cuhold_handle_list(cuda, add_bytes, &labelled));
  CHECK(labelled == 48);

  FENCED(cuhold_compile_options, compile, CUHOLD_COMPILE_OPTIONS_INIT);
  compile.it.architecture = "no_such_thing";
  CHECK(cuhold_compile(cuda, "", 0, &compile.it, &(cuhold_image){0}) == CUHOLD_ERR_INVALID_ARGUMENT);
  CHECK(strstr(cuhold_last_error(), "no_such_thing"));
  CHECK(cuhold_module_compile(gpu, "", 0, &compile.it, &module) == CUHOLD_ERR_INVALID_ARGUMENT);
  CHECK(strstr(cuhold_last_error(), "no_such_thing"));

  OK(cuhold_device_abort(gpu));
  CHECK(cuhold_stream_wait(stream, 0) == CUHOLD_ERR_DEVICE_LOST);
  OK(cuhold_device_auto_restart(gpu, restore, release, calls));
  OK(cuhold_device_restart(gpu, CUHOLD_FOREVER));
  FILLS(health, cuhold_device_health(gpu, &health.it));
  CHECK(health.it.state == CUHOLD_STATE_HEALTHY && health.it.restarts == 1);
  CHECK(strcmp(cuhold_status_name(cuhold_check(data.id)), "CUHOLD_ERR_STALE") == 0);
  OK(cuhold_close(data.id));
  CHECK(cuhold_close(data.id) == CUHOLD_ERR_CLOSED);
}

static void use_pool(cuhold_instance cuda) {
  cuhold_pool pool;
  cuhold_job job;
  cuhold_ticket ticket;
  double result[2];
  FENCED(cuhold_pool_options, options, CUHOLD_POOL_OPTIONS_INIT);
  options.it.ordinals = (const uint32_t[]){0}, options.it.ordinal_count = 1;
  OK(cuhold_pool_create(cuda, &options.it, &pool));
  OK(cuhold_pool_load(pool, ptx, strlen(ptx)));
  FENCED(cuhold_launch_config, config, cuhold_launch_1d(2, 32));
  cuhold_arg args[] = {cuhold_arg_input(0), cuhold_arg_input(1), cuhold_arg_output(0), cuhold_arg_i32(2)};
  OK(cuhold_job_create(pool, &(cuhold_step){"mean", &config.it, args, 4}, 1, &job));
  FENCED(cuhold_run, run, CUHOLD_RUN_INIT);
  run.it.inputs = (const cuhold_input[]){{A, 16}, {B, 16}}, run.it.input_count = 2;
  run.it.output_bytes = (const uint64_t[]){16}, run.it.output_count = 1;
  OK(cuhold_job_submit(job, &run.it, CUHOLD_FOREVER, &ticket));
  OK(cuhold_ticket_wait(ticket, CUHOLD_FOREVER));
  OK(cuhold_ticket_read(ticket, 0, 0, result, 16));
  FENCED(cuhold_pool_info, info, CUHOLD_POOL_INFO_INIT);
  FENCED(cuhold_health, health, CUHOLD_HEALTH_INIT);
  FILLS(info, cuhold_pool_describe(pool, &info.it));
  FILLS(health, cuhold_pool_health(pool, 0, &health.it));
  CHECK(memcmp(result, MEAN, 16) == 0 && info.it.members == 1 && health.it.mode == CUHOLD_MODE_ISOLATED);
}

int main(void) {
  FILE *file = fopen("kernels/mean.ptx", "r");
  CHECK(file && fread(ptx, 1, sizeof ptx - 1, file) > 0);
  cuhold_instance cuda;
  int calls = 0;
  FENCED(cuhold_options, options, CUHOLD_OPTIONS_INIT);
  FENCED(cuhold_report, report, CUHOLD_REPORT_INIT);
  options.it.mode = CUHOLD_MODE_ISOLATED;
  OK(cuhold_init(&options.it, &cuda));
  use_device(cuda, &calls);
  use_pool(cuda);
  FILLS(report, cuhold_shutdown_report(cuda, CUHOLD_FOREVER, &report.it));
  CHECK(report.it.left_open == 7 && report.it.remaining == 0 && calls == 11);
}
