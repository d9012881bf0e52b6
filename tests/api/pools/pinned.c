// Runs that read and write a pool's pinned memory.
#include "bulk.h"

TEST(any_inputs_and_outputs_may_be_pinned, ANY) {
  enum { N = 3, GAP = 4, UNTOUCHED = 0xEE };
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2));
  cuhold_launch_config config = cuhold_launch_1d(simulated ? 1 : 4096, simulated ? 1 : 256);
  cuhold_arg args[N][6];
  cuhold_step steps[N];
  for (int i = 0; i < N; i++) {
    const cuhold_arg all[] = {cuhold_arg_input(i),  cuhold_arg_output(i), cuhold_arg_scalar(i),
                              cuhold_arg_u32(NONE), cuhold_arg_i32(0),    cuhold_arg_u64(0)};
    steps[i] = (cuhold_step){"gamble", &config, memcpy(args[i], all, sizeof all), COUNT(all)};
  }
  cuhold_job job;
  OK(cuhold_job_create(f.pool, steps, N, &job));
  cuhold_pinned from = new_pool_pinned(f.pool, 2 * LARGE, 0), to = new_pool_pinned(f.pool, 2 * LARGE, 0);
  CHECK(all_bytes_are(pinned_data(to), 0, 2 * LARGE));
  const uint64_t all_sizes[][N] = {{20, 1000, 4}, {260, 0, 8}, {12, LARGE + 4, 300}, {LARGE, 0, 516}};
  for (unsigned turn = 0; turn < 8 * COUNT(all_sizes); turn++) {
    const uint64_t *sizes = all_sizes[turn / 8];
    const unsigned pinned_inputs = turn * 3 % 8, pinned_outputs = turn % 8;
    cuhold_input inputs[N];
    cuhold_arg scalars[N];
    cuhold_place places[2][N] = {0};
    uint64_t offsets[N];
    memset(pinned_data(to), UNTOUCHED, 2 * LARGE);
    for (uint64_t i = 0, offset = 1; i < N; offset += sizes[i++] + GAP) {
      inputs[i] = (cuhold_input){noise(sizes[i], turn + i), sizes[i]};
      scalars[i] = cuhold_arg_u32(sizes[i] / 4);
      offsets[i] = offset;
      if (pinned_outputs >> i & 1) places[1][i] = (cuhold_place){to, offset};
      if (!(pinned_inputs >> i & 1)) continue;
      memcpy(pinned_data(from) + offset, inputs[i].data, sizes[i]);
      places[0][i] = (cuhold_place){from, offset}, inputs[i].data = NULL;
    }
    cuhold_run *run = RUN(.inputs = inputs, .input_count = N, .output_bytes = sizes, .output_count = N);
    run->scalars = scalars, run->scalar_count = N;
    run->pinned_inputs = places[0], run->pinned_outputs = places[1];
    cuhold_ticket ticket = queue_run(job, run);
    OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
    for (int i = 0; i < N; i++) {
      if (pinned_outputs >> i & 1) {
        check_added(pinned_data(to) + offsets[i], sizes[i], turn + i);
        memset(pinned_data(to) + offsets[i], UNTOUCHED, sizes[i]);
        FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_read(ticket, i, 0, NULL, 0), "read it there");
      } else {
        check_kept(ticket, i, sizes[i], turn + i);
      }
    }
    CHECK(all_bytes_are(pinned_data(to), UNTOUCHED, 2 * LARGE));
    OK(cuhold_close(ticket.id));
  }
  close_farm(&f);
}

static cuhold_status try_places(cuhold_job adder, cuhold_place from, cuhold_place to, uint64_t bytes) {
  cuhold_ticket ticket;
  const cuhold_run *run =
      RUN(INPUT(NULL, bytes), OUTPUT(bytes), WORDS(bytes, NONE), .pinned_inputs = &from, .pinned_outputs = &to);
  cuhold_status status = cuhold_job_submit(adder, run, PATIENCE_MS, &ticket);
  return status == CUHOLD_OK ? cuhold_ticket_wait(ticket, PATIENCE_MS) : status;
}

#define AT(pinned, offset) ((cuhold_place){pinned, offset})
// FAILS wants the function's name in the call's text.
#define REFUSED(status, fact, ...) (EQUAL(try_places(adder, __VA_ARGS__), status), SAYS(cuhold_last_error(), fact))

TEST(an_output_that_overlaps_an_unfinished_runs_memory_is_refused, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job adder = new_adder(f.pool);
  cuhold_pinned p = new_pool_pinned(f.pool, 6 * LARGE, 0);
  for (int i = 0; i < 2; i++) {
    const uint64_t n = i ? LARGE : SMALL;
    REFUSED(CUHOLD_ERR_INVALID_ARGUMENT, "output 0 overlaps an input", AT(p, 0), AT(p, 0), n);
    REFUSED(CUHOLD_ERR_INVALID_ARGUMENT, "output 0 overlaps an input", AT(p, 0), AT(p, n - 1), n);
    OK(try_places(adder, AT(p, 0), AT(p, n), n));

    // Runs that lack an input stay unfinished. One has an output at 3n.
    cuhold_ticket unfinished;
    OK(cuhold_job_begin(adder, RUN(INPUT(NULL, n), PINNED_OUTPUT(p, 3 * n, n), WORDS(n, NONE)), 0, &unfinished));
    REFUSED(CUHOLD_ERR_INVALID_ARGUMENT, "input 0 overlaps an output", AT(p, 4 * n - 1), AT(p, 0), n);
    REFUSED(CUHOLD_ERR_INVALID_ARGUMENT, "output 0 overlaps an output", AT(p, 0), AT(p, 2 * n + 1), n);
    OK(try_places(adder, AT(p, 4 * n), AT(p, 2 * n), n));
    OK(cuhold_ticket_cancel(unfinished));
    OK(try_places(adder, AT(p, 3 * n), AT(p, 0), n));
  }
  close_farm(&f);
}

TEST(memory_that_is_not_the_pools_or_is_too_small_is_refused, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job adder = new_adder(f.pool);
  cuhold_pool other;
  OK(cuhold_pool_create(f.instance, POOL(.ordinals = &(uint32_t){0}, .ordinal_count = 1), &other));
  cuhold_device device = new_device(f.instance, 0);
  cuhold_pinned p = new_pool_pinned(f.pool, 64, 0), closed = new_pool_pinned(f.pool, 64, 0), none;
  OK(cuhold_close(closed.id));
  REFUSED(CUHOLD_ERR_INVALID_ARGUMENT, "for output 0, 8 bytes at offset 57 do not fit", AT(p, 0), AT(p, 57), 8);
  REFUSED(CUHOLD_ERR_INVALID_ARGUMENT, "for input 0, ", AT(p, UINT64_MAX), AT(p, 0), 8);
  REFUSED(CUHOLD_ERR_INVALID_ARGUMENT, "another pool's", AT(new_pool_pinned(other, 64, 0), 0), AT(p, 0), 8);
  REFUSED(CUHOLD_ERR_INVALID_ARGUMENT, "a device's", AT(new_pinned(device, 64), 0), AT(p, 0), 8);
  REFUSED(CUHOLD_ERR_INVALID_ARGUMENT, "pinned buffer", AT((cuhold_pinned){adder.id}, 0), AT(p, 0), 8);
  REFUSED(CUHOLD_ERR_CLOSED, "for input 0, ", AT(closed, 0), AT(p, 0), 8);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_upload_pinned(new_stream(device), new_buffer(device, 8), 0, p, 0, 8),
        "is a pool's");
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_pool_pinned_alloc(f.pool, UINT64_MAX, &none), "the machine has only");
  none = new_pool_pinned(f.pool, 0, 0);
  OK(try_places(adder, AT(none, 0), AT(none, 0), 0));
  OK(cuhold_check(p.id));
  close_farm(&f);
}

TEST(closed_memory_stays_for_its_runs_and_is_then_unpinned, SIM) {
  farm f = open_farm(NULL, POOL());
  cuhold_job adder = new_adder(f.pool);
  const int64_t before = sim_count("registered_bytes");
  cuhold_pinned from = new_pool_pinned(f.pool, LARGE, LARGE), to = new_pool_pinned(f.pool, LARGE, 0);
  void *address = pinned_data(from);
  sim_inject("cuMemcpyHtoDAsync_v2", 1, 0, CUHOLD_SIM_HANG);
  cuhold_ticket ticket =
      queue_run(adder, RUN(PINNED_INPUT(from, 0, LARGE), PINNED_OUTPUT(to, 0, LARGE), WORDS(LARGE, NONE)));
  OK(cuhold_close(from.id));
  CHECK(is_mapped(address));
  sim_release();
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  check_added(pinned_data(to), LARGE, 1);
  EVENTUALLY(sim_count("registered_bytes") == before + (int64_t)LARGE);
  // By now the member has nothing to look at, and must be woken.
  sleep_ms(600);
  OK(cuhold_close(to.id));
  EVENTUALLY(sim_count("registered_bytes") == before);
  close_farm(&f);
}
