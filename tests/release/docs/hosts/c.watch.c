#include <poll.h>
#include <unistd.h>

#include "host.h"

int main(void) {
  rig gpu = open_rig();
  cuhold_stream stream = gpu.stream;
  floats(gpu, 1, 1);
  // SAMPLE cuhold_watch_descriptor
  must(status);
  must(cuhold_stream_wait(stream, 0));
}
