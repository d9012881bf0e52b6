#include "gain.h"

const char *with_gain(const char *kernel, unsigned words) {
  return text(".version 8.0\n.target sm_52\n.address_size 64\n"
              ".visible .global .align 4 .u32 gain[%u] = {%d};\n"
              ".visible .entry %s(.param .u64 out) { .reg .b64 %%p; .reg .b32 %%v;\n"
              "ld.param.u64 %%p, [out]; ld.global.u32 %%v, [gain]; st.global.u32 [%%p], %%v; ret; }\n",
              words, INITIAL, kernel);
}

cuhold_job new_reader(const farm *f, const char *kernel, unsigned words) {
  const char *ptx = with_gain(kernel, words);
  OK(cuhold_pool_load(f->pool, ptx, strlen(ptx)));
  return one_step(f->pool, kernel, ARGS(cuhold_arg_output(0)));
}

cuhold_status set_gain(const farm *f, uint32_t gain) {
  return cuhold_pool_set_global(f->pool, "gain", &gain, sizeof gain);
}

cuhold_ticket start_reading(cuhold_job reader) {
  cuhold_ticket ticket;
  OK(cuhold_job_submit(reader, RUN(OUTPUT(4)), PATIENCE_MS, &ticket));
  return ticket;
}

void check_gain(cuhold_job reader, uint32_t expected) {
  cuhold_ticket tickets[40];
  for (size_t i = 0; i < COUNT(tickets); i++) tickets[i] = start_reading(reader);
  for (size_t i = 0; i < COUNT(tickets); i++) EQUAL(word_of(tickets[i]), expected);
}

void check_changing_bias(farm *f, unsigned period, unsigned faulty) {
  task tasks[300];
  for (unsigned i = 0; i < COUNT(tasks); i++) {
    if (i % period == 0) set_bias(f, i);
    tasks[i] = submit(f, (task){.seed = i, .words = 5, .mishap = i == faulty ? FAULT : NONE, .delay = i == faulty});
  }
  for (unsigned i = 0; i < COUNT(tasks); i++) check_result(tasks[i]);
}
