// One process under mixed work and mishaps, for as long as it is asked. See docs/assurance.md.
#ifndef SOAK_H
#define SOAK_H

#include "../../api/pools/pools.h"

// A number below `limit`. Each thread has a `state` of its own, made from the seed.
static inline uint32_t below(uint64_t *state, uint32_t limit) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (*state >> 32) * limit >> 32;
}

// work.c

extern atomic_ulong results, launches, copied_bytes;

// Makes streams, memory and a module, computes with them, checks each result, and closes them unless it is `untidy`.
// Gives the status of the first call that failed.
cuhold_status work(cuhold_device device, uint64_t *random, bool untidy);

// gauges.c

// Notes what is held while no work is going on. The samples taken in `warm_up` set the level for the others.
void sample(cuhold_device device, bool warm_up);
// Prints each level and the highest later sample, and says whether all stayed flat.
bool report_gauges(void);

#endif
