// Who gets in. Most of these need root, to act as other users.
#include "served.h"

#include <grp.h>
#include <libgen.h>
#include <sys/stat.h>

enum { USER = 54001, OTHER_USER = 54002, GROUP = 54010, OTHER_GROUP = 54011 };

static void need_root(void) {
  if (geteuid() != 0 || setegid(GROUP) != 0 || setegid(0) != 0) skip("needs root, with other users to become");
}

static struct stat file_at(const char *path) {
  struct stat file;
  EQUAL(lstat(path, &file), 0);
  return file;
}

// A path in a folder that everyone can write.
static const char *public_path(void) {
  // The runner's own is closed to other users.
  unsetenv("TMPDIR");
  const char *path = new_path();
  char *folder = dirname(text("%s", path));
  EQUAL(chmod(folder, 0777), 0);
  EQUAL(chmod(dirname(folder), 0711), 0);
  return path;
}

typedef struct {
  const owner *o;
  uid_t user;
  gid_t group, extra_group;
  bool has_no_path;
  // What its refusal says, or NULL if it gets in.
  const char *refusal;
} visitor;

static void connect_as(void *context) {
  const visitor *v = context;
  CHECK(setgroups(1, &v->extra_group) == 0 && setgid(v->group) == 0 && setuid(v->user) == 0);
  if (v->refusal) {
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, try_connect(v->o->f.instance, v->o->path), v->refusal);
    return;
  }
  client c = v->has_no_path ? connect_inherited(v->o) : connect_to(v->o);
  check_runs(&c.f, 3);
}

#define VISIT(...) EQUAL(await_child(start_child(connect_as, &(visitor){.o = __VA_ARGS__})), 0)

TEST(the_socket_is_for_its_user_alone_whatever_the_umask, ANY) {
  umask(0);
  owner o = open_owner(NULL, POOL(), NULL);
  EQUAL(file_at(o.path).st_mode, S_IFSOCK | 0600);
  close_farm(&o.f);
}

TEST(another_user_is_refused_even_if_the_mode_is_loosened_unless_it_is_a_child_with_no_path, ANY) {
  need_root();
  owner o = {open_farm(NULL, POOL()), public_path()};
  OK(listen_at(&o.f, o.path, NULL));
  VISIT(&o, USER, 0, 0, .refusal = "for its owner's user");
  EQUAL(chmod(o.path, 0666), 0);
  VISIT(&o, USER, 0, 0, .refusal = "the user 54001 is not its owner's");
  EQUAL(info_of(o.f.pool).succeeded, 0);
  VISIT(&o, USER, GROUP, GROUP, .has_no_path = true);
  close_farm(&o.f);
}

TEST(a_named_group_gets_in_and_no_other, ANY) {
  need_root();
  owner o = {open_farm(NULL, POOL()), public_path()};
  OK(listen_at(&o.f, o.path, LISTEN(.group = text("%d", GROUP))));
  CHECK(file_at(o.path).st_mode == (S_IFSOCK | 0660) && file_at(o.path).st_gid == GROUP);
  VISIT(&o, USER, GROUP, OTHER_GROUP);
  VISIT(&o, USER, OTHER_GROUP, GROUP);
  VISIT(&o, USER, OTHER_GROUP, OTHER_GROUP, .refusal = "Permission denied");
  EQUAL(chmod(o.path, 0666), 0);
  VISIT(&o, USER, OTHER_GROUP, OTHER_GROUP, .refusal = "nor in a group");
  close_farm(&o.f);
}

TEST(a_group_may_be_given_by_its_name, ANY) {
  const struct group *own = getgrgid(getegid());
  if (!own) skip("needs a group that has a name");
  owner o = open_owner(NULL, POOL(), LISTEN(.group = text("%s", own->gr_name)));
  CHECK(file_at(o.path).st_mode == (S_IFSOCK | 0660) && file_at(o.path).st_gid == getegid());
  close_farm(&o.f);
}

// Clients then take the pool for that user's, though it goes on as root's, and so lets root in.
static cuhold_status listen_as(const owner *o, uid_t user, gid_t group, const cuhold_listen_options *terms) {
  CHECK(setegid(group) == 0 && seteuid(user) == 0);
  cuhold_status status = listen_at(&o->f, o->path, terms);
  CHECK(seteuid(0) == 0 && setegid(0) == 0);
  return status;
}

TEST(a_client_gives_its_inputs_to_another_users_pool_only_by_a_group_that_they_share, ANY) {
  need_root();
  owner o = {open_farm(NULL, POOL()), public_path()};
  const cuhold_listen_options *terms = LISTEN(.group = text("%d", GROUP));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, listen_as(&o, USER, OTHER_GROUP, terms), "cannot be given to the group 54010");
  EQUAL(access(o.path, F_OK), -1);
  OK(listen_as(&o, USER, GROUP, terms));
  VISIT(&o, OTHER_USER, OTHER_GROUP, GROUP);
  VISIT(&o, 0, OTHER_GROUP, OTHER_GROUP, .refusal = "belongs to the user 54001");
  close_farm(&o.f);
}
