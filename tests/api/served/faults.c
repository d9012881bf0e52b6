// One client's faulting or hanging run fails alone.
#include "../pools/constants.h"
#include "served.h"

static void check_lost(task t, const char *cause) {
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(t.ticket, 2 * PATIENCE_MS), cause);
  OK(cuhold_close(t.ticket.id));
}

TEST(a_faulting_run_fails_after_its_tries_and_no_other_does, ANY) {
  owner o = open_owner(NULL, POOL(.tries = 2), NULL);
  client c = connect_to(&o);
  bystander *b = start_bystander(&o);
  task before = submit_plain(&c.f, 1), guilty = submit(&c.f, (task){.words = 1, .mishap = FAULT});
  task after = submit_plain(&c.f, 2), owners = submit_plain(&o.f, 3);
  check_lost(guilty, FAULT_CAUSE);
  check_result(before);
  check_result(after);
  check_result(owners);
  await_progress(b);
  cuhold_client_info faulty = client_info(&o, 1), honest = client_info(&o, 2);
  CHECK(faulty.failed == 1 && faulty.succeeded == 2);
  EQUAL(faulty.losses, 2);
  EQUAL(honest.failed + honest.losses, 0);
  stop_bystander(b);
  close_farm(&o.f);
}

TEST(a_hanging_run_fails_at_the_hang_timeout_and_no_other_does, ANY) {
  owner o = open_owner(OPTIONS(.hang_timeout_ms = HANG_MS), POOL(.tries = 1), NULL);
  client c = connect_to(&o), other = connect_to(&o);
  check_runs(&other.f, 20);
  task stuck = submit(&c.f, (task){.words = 1, .mishap = HANG});
  check_runs(&other.f, 20);
  check_lost(stuck, "hang_timeout_ms");
  check_runs(&other.f, 20);
  close_farm(&o.f);
}

// On a real GPU its kernel would have to spin for too long.
TEST(with_no_hang_timeout_a_clients_hanging_run_still_fails, SIM) {
  owner o = open_owner(NULL, POOL(.tries = 1, .in_flight = 1), NULL);
  client c = connect_to(&o), other = connect_to(&o);
  task stuck = submit(&c.f, (task){.words = 1, .mishap = HANG});
  EVENTUALLY(sim_count("running") > 0);
  task behind = submit_plain(&other.f, 1);
  check_lost(stuck, "took 10 s");
  check_result(behind);
  close_farm(&o.f);
}

TEST(a_hanging_run_that_is_cancelled_at_once_still_counts_against_its_client, SIM) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  task stuck = submit(&c.f, (task){.words = 1, .mishap = HANG});
  EVENTUALLY(sim_count("running") > 0);
  OK(cuhold_close(stuck.ticket.id));
  EVENTUALLY(client_info(&o, 1).cancelled == 1 && info_of(o.f.pool).restarts == 1);
  check_runs(&c.f, 1);
  EQUAL(client_info(&o, 1).losses, 1);
  close_farm(&o.f);
}

TEST(a_whole_share_of_faulting_runs_holds_up_neither_others_nor_a_write, ANY) {
  enum { SHARE = 64 };
  owner o = open_owner(NULL, POOL(.tries = 1), LISTEN(.client_runs = SHARE));
  client faulty = connect_to(&o), honest = connect_to(&o);
  uint32_t constant = new_constant(&o.f, 4);
  OK(cuhold_pool_publish(o.f.pool, JOBS({"farm", o.f.job}, {"reader", reader_of(&o.f, constant, 0)})));
  cuhold_job reader = job_named(honest.remote, "reader");
  pause_pool(&o);
  for (int i = 0; i < SHARE; i++) submit(&faulty.f, (task){.words = 1, .mishap = FAULT});
  EVENTUALLY(client_info(&o, 1).unfinished == SHARE && info_of(o.f.pool).running > 0);
  start_writing(&o.f, constant, 0, 7);
  resume_pool(&o);

  EQUAL(read_with(reader), 7);
  for (uint32_t i = 0; i < 20; i++) check_result(submit_plain(&honest.f, i));
  // Without rests and recalls, each of those would have waited for a loss of its own, and the write for more.
  BETWEEN(client_info(&o, 1).failed, 1, 12);
  EQUAL(client_info(&o, 2).failed, 0);
  close_farm(&o.f);
}

TEST(after_a_run_has_failed_a_clients_next_get_one_try_until_one_succeeds, SIM) {
  owner o = open_owner(NULL, POOL(.tries = 3), NULL);
  client c = connect_to(&o);
  const task faulting = {.words = 1, .mishap = FAULT};
  check_lost(submit(&c.f, faulting), FAULT_CAUSE);
  EQUAL(info_of(o.f.pool).losses, 3);
  // Nor are they in the pool together, where a loss would count against none of them.
  task together[] = {submit(&c.f, faulting), submit(&c.f, faulting), submit(&c.f, faulting)};
  for (size_t i = 0; i < COUNT(together); i++) check_lost(together[i], FAULT_CAUSE);
  EQUAL(info_of(o.f.pool).losses, 6);
  check_runs(&c.f, 1);
  check_lost(submit(&c.f, faulting), FAULT_CAUSE);
  EQUAL(client_info(&o, 1).losses, 9);
  close_farm(&o.f);
}

// So many runs come before the suspect's, and as many after.
static void check_suspect_runs_alone(uint32_t each_side) {
  owner o = open_owner(NULL, POOL(.tries = 1), NULL);
  client faulty = connect_to(&o), honest = connect_to(&o);
  const task faulting = {.words = 5, .mishap = FAULT};
  task others[2 * each_side];
  cuhold_ticket gate;
  uint32_t constant = new_constant(&o.f, 4);
  reader_of(&o.f, constant, 0);
  check_lost(submit(&faulty.f, faulting), FAULT_CAUSE);
  check_runs(&honest.f, 20);

  // All the runs wait behind a write, and could then go in batches together.
  OK(cuhold_pool_constant_begin_write(o.f.pool, constant, &gate));
  for (uint32_t i = 0; i < each_side; i++) others[i] = submit(&o.f, (task){.seed = i, .words = 5});
  task guilty[] = {submit(&faulty.f, faulting), submit(&faulty.f, faulting)};
  EVENTUALLY(client_info(&o, 1).unfinished == 2 && info_of(o.f.pool).waiting > each_side);
  sleep_ms(MOMENT_MS);
  EQUAL(info_of(o.f.pool).waiting, each_side + 1);
  for (uint32_t i = each_side; i < COUNT(others); i++) others[i] = submit(&honest.f, (task){.seed = i, .words = 5});
  OK(cuhold_pool_constant_end_write(o.f.pool, constant));
  for (size_t i = 0; i < COUNT(guilty); i++) check_lost(guilty[i], FAULT_CAUSE);
  for (size_t i = 0; i < COUNT(others); i++) check_result(others[i]);
  EQUAL(info_of(o.f.pool).retried, 0);
  close_farm(&o.f);
}

TEST(a_suspected_client_has_one_run_in_the_pool_and_that_runs_alone, SIM) {
  check_suspect_runs_alone(2);
  check_suspect_runs_alone(41);
}

TEST(a_suspects_run_behind_a_write_does_not_hold_up_the_runs_before_that, SIM) {
  owner o = open_owner(NULL, POOL(.tries = 1), NULL);
  client c = connect_to(&o);
  uint32_t constant = new_constant(&o.f, 4);
  OK(cuhold_pool_publish(o.f.pool, JOBS({"farm", o.f.job}, {"reader", reader_of(&o.f, constant, 0)})));
  check_lost(submit(&c.f, (task){.words = 1, .mishap = FAULT}), FAULT_CAUSE);
  task before[] = {block(&o.f), submit(&o.f, (task){.words = 1, .mishap = HANG})};
  EVENTUALLY(member_health(o.f.pool, 0).busy_streams == 2);
  start_writing(&o.f, constant, 0, 7);
  cuhold_ticket after = start_reading(job_named(c.remote, "reader"));
  EVENTUALLY(info_of(o.f.pool).waiting == 1);
  kill_member(&o.f, 0);
  // Each of the two is now tried alone, and hangs again.
  for (size_t i = 0; i < COUNT(before); i++) {
    EVENTUALLY(member_health(o.f.pool, 0).busy_streams == 1 && sim_count("running") > 0);
    kill_member(&o.f, 0);
    check_lost(before[i], "1 tries");
  }
  EQUAL(word_of(after), 7);
  close_farm(&o.f);
}

TEST(a_worker_that_is_killed_costs_clients_no_error, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  check_runs(&c.f, 1);
  pause_pool(&o);
  task alone = submit_plain(&c.f, 1);
  EVENTUALLY(member_health(o.f.pool, 0).busy_streams == 1);
  kill_member(&o.f, 0);
  check_result(alone);
  bystander *others[] = {start_bystander(&o), start_bystander(&o)};
  kill_member(&o.f, 0);
  for (size_t i = 0; i < COUNT(others); i++) stop_bystander(others[i]);
  close_farm(&o.f);
}

TEST(a_pool_with_no_member_left_gives_clients_its_error, SIM) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  sim_inject("cuInit", 1, CUDA_ERROR_NO_DEVICE, CUHOLD_SIM_ALWAYS);
  check_lost(submit(&c.f, (task){.words = 1, .mishap = FAULT}), "no member left");
  check_lost(submit_plain(&c.f, 1), "no member left");
  sim_release();
  close_farm(&o.f);
}
