#include "support.h"

void destructor_visit(void *context, cuhold_status state) {
  static atomic_uint turns;
  visit *v = context;
  v->turn = ++turns;
  v->state = state;
  v->thread = pthread_self();
  v->current = state == CUHOLD_OK ? current_context() : NULL;
  v->starts++;
  if (v->then) v->then(v->context);
  v->runs++;
}

int32_t stream_visit(void *context, cuhold_status state, void *raw_stream, const uint64_t *pointers) {
  visit *v = context;
  int32_t code = v->code;
  (void)pointers;
  v->raw_stream = raw_stream;
  destructor_visit(v, state);
  return code;
}

void keep_outcome(void *context, cuhold_status status) {
  outcome *o = context;
  o->status = status;
  o->message = strdup(cuhold_last_error());
  o->fired = true;
}

void await_true(void *flag) { EVENTUALLY(*(atomic_bool *)flag); }

void must_not_happen(void *what) { fail_at(__FILE__, __LINE__, "%s", (char *)what); }

cuhold_adopted new_adopted(cuhold_device device, visit *object, const uint64_t *needs, size_t count) {
  cuhold_adopted adopted;
  OK(cuhold_adopt(device, destructor_visit, object, needs, count, &adopted));
  return adopted;
}

void queue_visit(cuhold_stream stream, visit *call) { OK(cuhold_stream_call(stream, stream_visit, call, NULL, 0)); }

uint64_t pointer_of(cuhold_buffer buffer) {
  uint64_t pointer;
  OK(cuhold_buffer_pointer(buffer, &pointer));
  return pointer;
}
