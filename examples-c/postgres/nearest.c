// The extension's settings and checks. _PG_init runs in the postmaster, which must have no threads, so it makes no
// call of cuhold's.
#include "postgres.h"

#include <math.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "utils/array.h"
#include "utils/guc.h"

#include "nearest.h"

PG_MODULE_MAGIC;
PGDLLEXPORT void _PG_init(void);

char *nearest_database, *nearest_query;
int nearest_dimensions;

const float *nearest_vector(Datum datum) {
  ArrayType *array = DatumGetArrayTypeP(datum);
  const float *numbers = (const float *)ARR_DATA_PTR(array);

  if (ARR_NDIM(array) != 1 || ARR_DIMS(array)[0] != nearest_dimensions || array_contains_nulls(array))
    ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
            errmsg("a vector must be a list of %d numbers, none of them null", nearest_dimensions));
  for (int i = 0; i < nearest_dimensions; i++)
    if (!(fabsf(numbers[i]) <= 1e15f)) // Or a squared distance could overflow.
      ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
              errmsg("a vector's numbers must be from -1e15 to 1e15, but one is %g", numbers[i]));
  return numbers;
}

void nearest_check(cuhold_status status) {
  if (status == CUHOLD_OK) return;
  CHECK_FOR_INTERRUPTS(); // If one has ended the call, it is the better reason.
  ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION), errmsg("%s", cuhold_last_error()));
}

// The worker removes its socket, except in an immediate shutdown, which gives it no chance to.
static void remove_socket(int code pg_attribute_unused(), Datum unused pg_attribute_unused()) { unlink(SOCKET_PATH); }

void _PG_init(void) {
  BackgroundWorker worker = {
      .bgw_name = "nearest",
      .bgw_library_name = "nearest",
      .bgw_function_name = "nearest_worker",
      .bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
      .bgw_start_time = BgWorkerStart_ConsistentState,
      .bgw_restart_time = 1,
  };

  if (!process_shared_preload_libraries_in_progress)
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("add nearest to shared_preload_libraries, and restart the server"));
  DefineCustomStringVariable("nearest.database", "The database that has the vectors.", NULL, &nearest_database,
                             "postgres", PGC_POSTMASTER, 0, NULL, NULL, NULL);
  DefineCustomStringVariable("nearest.query", "Gives an integer and a real[] for each row.", NULL, &nearest_query,
                             "SELECT id, embedding FROM items", PGC_POSTMASTER, 0, NULL, NULL, NULL);
  DefineCustomIntVariable("nearest.dimensions", "How many numbers a vector has.", NULL, &nearest_dimensions, 3, 1,
                          65536, PGC_POSTMASTER, 0, NULL, NULL, NULL);
  RegisterBackgroundWorker(&worker);
  on_proc_exit(remove_socket, 0); // The postmaster's children do not inherit this.
}
