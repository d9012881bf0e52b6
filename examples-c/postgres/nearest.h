// What the background worker and the backends share.
#ifndef NEAREST_H
#define NEAREST_H

#include <cuhold.h>

// In the data directory, which is every server process's working directory. Backups leave this folder's files out.
#define SOCKET_PATH "pg_stat_tmp/nearest.sock"

// The settings.
extern char *nearest_database, *nearest_query;
extern int nearest_dimensions;

// Gives the numbers of a real[], and raises an error unless they are a vector that can be searched.
const float *nearest_vector(Datum array);
// Raises an error unless a call of cuhold's succeeded.
void nearest_check(cuhold_status status);

PGDLLEXPORT void nearest_worker(Datum unused);

#endif
