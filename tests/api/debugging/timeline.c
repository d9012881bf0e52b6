// The timeline, in what only a C host can do. trace.test.js reads the events.
#include "../../lifetime/recovery/recovery.h"

#include <libgen.h>
#include <sys/stat.h>

static int occurrences(const char *path, const char *part) {
  int count = 0;
  for (const char *at = read_file(path).data; (at = strstr(at, part)); at++) count++;
  return count;
}

static void launch_once(void *unused) {
  (void)unused;
  rig gpu = open_rig();
  OK(launch(gpu.stream, gpu.nothing, 1, NULL, 0));
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

TEST(a_child_adds_to_its_parents_file_from_another_folder_and_no_event_leaks, ANY) {
  char *root = getcwd(NULL, 0), *path = text("%s/trace.json", scratch_folder());
  EQUAL(chdir(dirname(text("%s", path))), 0);
  setenv("CUHOLD_TRACE", "trace.json", 1);
  cuhold_instance first = new_instance();
  EQUAL(chdir(root), 0);
  launch_once(NULL);
  finish(first);
  EQUAL(occurrences(path, "\"name\":\"nothing\""), 1);
  EQUAL(run_child(launch_once, NULL), 0);
  EQUAL(occurrences(path, "\"name\":\"nothing\""), 2);
  EQUAL(occurrences(path, "cuhold_trace"), 1);
  CHECK(access("trace.json", F_OK) != 0);
}

TEST(a_file_that_cannot_be_a_timeline_is_refused_and_left_alone, ANY) {
  const char *folder = scratch_folder(), *notes = text("%s/notes", folder), *pipe = text("%s/pipe", folder);
  write_file(notes, (blob){"mine", 4});
  EQUAL(mkfifo(pipe, 0600), 0);
  const char *refused[][2] = {{notes, "something other"}, {pipe, "regular"}, {text("%s/a/b", folder), "No such"}};
  cuhold_instance instance;
  for (size_t i = 0; i < COUNT(refused); i++) {
    setenv("CUHOLD_TRACE", refused[i][0], 1);
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_init(NULL, &instance), "CUHOLD_TRACE", refused[i][1]);
  }
  EQUAL(read_file(notes).bytes, 4);
  setenv("CUHOLD_TRACE_MIB", "1G", 1);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_init(NULL, &instance), "CUHOLD_TRACE_MIB", "1G");
}
