// The SQL function. It runs in a backend, which gets no thread and never loads the driver.
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"

#include "nearest.h"

// No wait is longer than SLICE_MS, so that interrupts are noticed. A missing worker gets 30 seconds to come.
enum { SLICE_MS = 50, TRIES = 600 };

// These last for the session. Exiting with them open is safe.
static cuhold_instance cuda;
static cuhold_job job;

static cuhold_status connect_to_worker(void) {
  cuhold_remote remote;
  cuhold_status status;

  if (!cuda.id) nearest_check(cuhold_init(NULL, &cuda));
  status = cuhold_connect(cuda, SOCKET_PATH, SLICE_MS, &remote);
  if (status == CUHOLD_OK) status = cuhold_remote_job(remote, "nearest", &job);
  cuhold_close(remote.id); // The job keeps the connection.
  return status;
}

// Closes the ticket even if an interrupt leaves by longjmp, and that cancels the run.
static cuhold_status finish(cuhold_ticket ticket, uint64_t *best) {
  volatile cuhold_status status;

  pgstat_report_wait_start(PG_WAIT_EXTENSION);
  PG_TRY();
  {
    while (cuhold_ticket_wait(ticket, SLICE_MS) == CUHOLD_ERR_TIMEOUT) CHECK_FOR_INTERRUPTS();
    status = cuhold_ticket_read(ticket, 0, 0, best, sizeof *best);
  }
  PG_FINALLY();
  {
    cuhold_close(ticket.id);
    pgstat_report_wait_end();
  }
  PG_END_TRY();
  return status;
}

static cuhold_status try_search(const float *query, uint64_t *best) {
  cuhold_run run = CUHOLD_RUN_INIT;
  cuhold_ticket ticket;
  cuhold_status status = job.id ? CUHOLD_OK : connect_to_worker();

  run.inputs = &(cuhold_input){query, nearest_dimensions * sizeof *query}, run.input_count = 1;
  run.output_bytes = &(uint64_t){sizeof *best}, run.output_count = 1;
  if (status == CUHOLD_OK) status = cuhold_job_submit(job, &run, SLICE_MS, &ticket);
  return status == CUHOLD_OK ? finish(ticket, best) : status;
}

// A search changes nothing, so one that the worker's end has interrupted is simply made again.
static uint64_t search(const float *query) {
  for (int tries = 1;; tries++) {
    uint64_t best = 0;
    cuhold_status status = try_search(query, &best);

    if (status != CUHOLD_ERR_DISCONNECTED && status != CUHOLD_ERR_TIMEOUT) {
      nearest_check(status);
      return best;
    }
    if (status == CUHOLD_ERR_DISCONNECTED) {
      cuhold_close(job.id);
      job.id = 0;
    }
    if (tries == TRIES)
      ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("%s", cuhold_last_error()),
              errhint("The server's log says why the background worker \"nearest\" is not serving."));
    WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, SLICE_MS, PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
  }
}

PG_FUNCTION_INFO_V1(nearest);
Datum nearest(PG_FUNCTION_ARGS) {
  uint64_t best = search(nearest_vector(PG_GETARG_DATUM(0))); // nearest.cu says what this holds.

  if (best == 0) PG_RETURN_NULL();
  PG_RETURN_INT32((int32)~best);
}
