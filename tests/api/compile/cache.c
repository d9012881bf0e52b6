// The disk cache.
#include "compile.h"

#include <glob.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define SEVEN "#define VALUE 7\n" STORE_VALUE

static glob_t entries(const char *cache) {
  glob_t found = {0};
  glob(text("%s/*", cache), 0, NULL, &found);
  return found;
}

static unsigned mode_of(const char *path) {
  struct stat status;
  EQUAL(stat(path, &status), 0);
  return status.st_mode & 0777;
}

TEST(a_second_compile_needs_no_helper_unless_the_request_differs, ANY) {
  cuhold_compile_options same = for_ptx(), o;
  const char *cache = new_cache();
  same.headers = &(cuhold_header){"a.h", "//1", 3}, same.header_count = 1;
  o = same, o.flags = CUHOLD_NO_CACHE;
  compiled(SEVEN, &o);
  CHECK(!is_cached(SEVEN, &same));
  blob first = compiled(SEVEN, &same);
  CHECK(is_cached(SEVEN, &same) && strcmp(compiled(SEVEN, &same).data, first.data) == 0);
  CHECK(!is_cached(SEVEN, &o) && !is_cached(SEVEN " ", &same));
#define MISSES(change) CHECK((o = same, change, !is_cached(SEVEN, &o)))
  MISSES(o.architecture = "compute_80");
  MISSES(o.name = "other.cu");
  MISSES((o.headers = &(cuhold_header){"a.h", "//2", 3}));
  MISSES(LIST(o, option, "-DX"));
  MISSES(LIST(o, include_path, "x"));
  MISSES(LIST(o, instantiation, "store"));
  EQUAL(mode_of(cache), 0700);
  EQUAL(mode_of(entries(cache).gl_pathv[0]), 0600);
  setenv("CUHOLD_NVRTC", put(scratch_folder(), "libnvrtc.so.13", ""), 1);
  CHECK(!is_cached(SEVEN, &same));
}

TEST(a_change_among_the_included_files_is_seen, ANY) {
  const char *first = scratch_folder(), *second = scratch_folder(), *source = "#include <outer.h>\n" STORE_VALUE;
  cuhold_compile_options options = for_ptx();
  new_cache();
  LIST(options, include_path, first);
  LIST(options, option, "-I", second);
  put(second, "outer.h", "#if __has_include(<extra.h>)\n#define VALUE 9\n#else\n#include <inner.h>\n#endif\n");
  put(second, "inner.h", "#define VALUE 1\n");
  EQUAL(compiled_value(source, &options), 1);
  CHECK(is_cached(source, &options));
  put(second, "inner.h", "#define VALUE 2\n");
  EQUAL(compiled_value(source, &options), 2);
  const char *shadow = put(first, "inner.h", "#define VALUE 3\n");
  EQUAL(compiled_value(source, &options), 3);
  EQUAL(unlink(shadow), 0);
  EQUAL(compiled_value(source, &options), 2);
  put(second, "inner.h", "#define VALUE 2\n");
  CHECK(is_cached(source, &options));
  put(first, "extra.h", "");
  EQUAL(compiled_value(source, &options), 9);

  LIST(options, option, text("--pre-include=%s", put(first, "pre.h", "#define VALUE 4\n")));
  EQUAL(compiled_value(STORE_VALUE, &options), 4);
  put(first, "pre.h", "#define VALUE 5\n");
  EQUAL(compiled_value(STORE_VALUE, &options), 5);
}

// A file that has long been as it is, is known by its inode and times, and not read.
TEST(a_change_between_old_files_is_seen, ANY) {
  const char *link = text("%s/old.h", scratch_folder()), *source = text("#include \"%s\"\n", link);
  cuhold_compile_options options = for_ptx();
  new_cache();
  EQUAL(symlink(realpath("kernels/mean.cu", NULL), link), 0);
  compiled(source, &options);
  CHECK(is_cached(source, &options));
  EQUAL(unlink(link) || symlink(realpath("tests/api/compile/sample.cu", NULL), link), 0);
  CHECK(!is_cached(source, &options));
}

TEST(a_source_whose_inputs_cannot_be_known_is_not_kept, ANY) {
  const char *folder = scratch_folder(), *cache = new_cache();
  cuhold_compile_options options = for_ptx();
  LIST(options, include_path, folder);
  put(folder, "v.h", "#define VALUE 1\n");
  compiled("#define NAME <v.h>\n#include NAME\n" STORE_VALUE, &options);
  compiled("#define VALUE __TIME__[7]\n" STORE_VALUE, &options);
  EQUAL(entries(cache).gl_pathc, 0);
}

TEST(a_folder_that_had_two_names_is_not_taken_for_one_when_they_differ, ANY) {
  const char *folders[] = {scratch_folder(), scratch_folder()}, *source = "#include \"body.h\"\n" STORE_VALUE;
  cuhold_compile_options options = for_ptx();
  new_cache();
  LIST(options, include_path, folders[0]);
  for (int i = 0; i < 2; i++) {
    put(folders[i], "body.h", "#include \"value.h\"\n");
    put(folders[i], "value.h", text("#define VALUE %d\n", i + 1));
    EQUAL(chdir(folders[i]), 0);
    EQUAL(compiled_value(source, &options), i + 1);
  }
}

TEST(a_damaged_entry_is_compiled_again, ANY) {
  cuhold_compile_options options = for_ptx();
  const char *cache = new_cache();
  compiled(SEVEN, &options);
  const char *path = entries(cache).gl_pathv[0];
  blob entry = read_file(path);
  ((char *)memmem(entry.data, entry.bytes, SOURCE(", 7;")))[2] = '8';
  const size_t sizes[] = {entry.bytes, entry.bytes / 2, 0};
  for (size_t i = 0; i < COUNT(sizes); i++) {
    write_file(path, (blob){entry.data, sizes[i]});
    EQUAL(compiled_value(SEVEN, &options), 7);
    CHECK(is_cached(SEVEN, &options));
  }
}

TEST(what_another_user_could_have_written_is_not_used, ANY) {
  cuhold_compile_options options = for_ptx();
  const char *cache = new_cache();
  compiled(SEVEN, &options);
  const char *path = entries(cache).gl_pathv[0];
  EQUAL(chmod(path, 0666), 0);
  CHECK(!is_cached(SEVEN, &options));
  if (chmod(path, 0600) == 0 && chown(path, geteuid() + 1, -1) == 0) CHECK(!is_cached(SEVEN, &options));
  EQUAL(unlink(path) || chmod(cache, 0777), 0);
  compiled(SEVEN, &options);
  EQUAL(entries(cache).gl_pathc, 0);
}

TEST(the_cache_is_under_home_and_need_not_be_writable, ANY) {
  cuhold_compile_options options = for_ptx();
  const char *home = scratch_folder();
  unsetenv("CUHOLD_CACHE"), unsetenv("XDG_CACHE_HOME"), setenv("HOME", home, 1);
  // Root can write to a read-only folder, but not through a file.
  const char *obstacle = put(home, ".cache", "");
  EQUAL(compiled_value(SEVEN, &options), 7);
  CHECK(!is_cached(SEVEN, &options));
  EQUAL(unlink(obstacle), 0);
  compiled(SEVEN, &options);
  const char *cache = text("%s/.cache/cuhold/kernels", home);
  EQUAL(entries(cache).gl_pathc, 1);
  EQUAL(chmod(cache, 0500), 0);
  CHECK(is_cached(SEVEN, &options));
  EQUAL(compiled_value(SEVEN " ", &options), 7);
  EQUAL(chmod(cache, 0700), 0);
  EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100}), 0);
  EQUAL(compiled_value(SEVEN "  ", &options), 7);
}

TEST(past_its_limit_the_cache_drops_what_was_used_longest_ago, ANY) {
  cuhold_compile_options options = for_ptx();
  const char *cache = new_cache();
  setenv("CUHOLD_CACHE_MIB", "1", 1);
  compiled(SEVEN, &options);
  // An entry, and what a killed writer left; both are newer than SEVEN's until that is used.
  const char *old = text("%s/%064d", cache, 0), *part = text("%s/%064d.1-1", cache, 1),
             *other = text("%s/notes", cache);
  EQUAL(shell(text("touch -d 2001-01-01 '%s'/* && truncate -s 600K '%s' '%s' '%s'", cache, old, part, other)), 0);
  EQUAL(shell(text("touch -d 2002-01-01 '%s' '%s' && touch -d 2003-01-01 '%s'", part, other, old)), 0);
  CHECK(is_cached(SEVEN, &options));
  compiled(SEVEN " ", &options);
  CHECK(is_cached(SEVEN, &options) && is_cached(SEVEN " ", &options));
  CHECK(access(part, F_OK) != 0 && access(old, F_OK) == 0 && access(other, F_OK) == 0);
}

static void compile_one_of_two(void *options, unsigned index) {
  const char *source = text("#define VALUE %u\n%s", 10 + index % 2, STORE_VALUE);
  for (int i = 0; i < 20; i++) EQUAL(compiled_value(source, options), 10 + index % 2);
}

TEST(concurrent_writers_leave_one_entry_for_each_source, ANY) {
  cuhold_compile_options options = for_ptx();
  const char *cache = new_cache();
  run_threads(6, compile_one_of_two, &options);
  EQUAL(entries(cache).gl_pathc, 2);
}
