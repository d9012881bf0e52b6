// Clients' runs that are large, pinned, or written in pieces.
#include "../pools/bulk.h"
#include "served.h"

typedef struct {
  farm f;
  cuhold_job adder;
} stall;

// `bytes` is a client's share.
static stall open_stall(uint64_t bytes) {
  stall s = {.f = open_farm(NULL, POOL())};
  const char *path = new_path();
  cuhold_remote remote;
  OK(cuhold_pool_listen(s.f.pool, path, JOBS({"adder", new_adder(s.f.pool)}), LISTEN(.client_bytes = bytes)));
  OK(cuhold_connect(s.f.instance, path, PATIENCE_MS, &remote));
  s.adder = job_named(remote, "adder");
  return s;
}

TEST(large_and_pinned_runs_are_copied, ANY) {
  stall s = open_stall(0);
  check_kept(queue_noise(s.adder, HUGE, 3, NONE), 0, HUGE, 3);
  for (int i = 0; i < 2; i++) {
    const uint64_t bytes = i ? LARGE : SMALL;
    cuhold_pinned p = new_pool_pinned(s.f.pool, 2 * bytes, bytes);
    const cuhold_run *run = RUN(PINNED_INPUT(p, 0, bytes), PINNED_OUTPUT(p, bytes, bytes), WORDS(bytes, NONE));
    OK(cuhold_ticket_wait(queue_run(s.adder, run), PATIENCE_MS));
    check_added(pinned_data(p) + bytes, bytes, 1);
  }
  close_farm(&s.f);
}

TEST(a_run_that_is_begun_keeps_its_room_until_it_is_cancelled_or_closed, ANY) {
  const uint64_t bytes = 2 * LARGE;
  const uint8_t *input = noise(bytes, 5);
  const cuhold_run *run = RUN(INPUT(NULL, bytes), OUTPUT(bytes), WORDS(bytes, NONE));
  stall s = open_stall(3 * bytes);
  cuhold_ticket ticket, second;
  for (int i = 0; i < 3; i++) {
    OK(cuhold_job_begin(s.adder, run, 0, &ticket));
    FAILS(CUHOLD_ERR_TIMEOUT, cuhold_job_begin(s.adder, run, 0, &second), "share");
    OK(cuhold_ticket_write(ticket, 0, input, 100));
    if (i > 0) {
      OK(cuhold_ticket_write(ticket, 0, input + 100, bytes - 100));
      OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
      FAILS(CUHOLD_ERR_TIMEOUT, cuhold_job_begin(s.adder, run, 0, &second), "share");
      check_kept(queue_noise(s.adder, SMALL, 9, NONE), 0, SMALL, 9);
      check_kept(ticket, 0, bytes, 5);
    }
    OK(cuhold_close(ticket.id));
  }
  close_farm(&s.f);
}
