// What the cases about variables share: modules with a variable `gain`, and jobs that read it.
#ifndef GAIN_H
#define GAIN_H

#include "pools.h"

// What a module's `gain` starts with.
enum { INITIAL = 1 };

// A module whose `gain` has this many words, and whose kernel gives the first.
const char *with_gain(const char *kernel, unsigned words);
// Loads one, and gives a job of its kernel.
cuhold_job new_reader(const farm *f, const char *kernel, unsigned words);
cuhold_status set_gain(const farm *f, uint32_t gain);
cuhold_ticket start_reading(cuhold_job reader);
// Reads it with enough runs to reach each member.
void check_gain(cuhold_job reader, uint32_t expected);
// Checks 300 runs that are alike, and sets the bias before every `period` of them. The one after the run at the index
// `faulty`, if there is one, faults once.
void check_changing_bias(farm *f, unsigned period, unsigned faulty);

#endif
