// The owner trusts nothing that a client writes or sends.
#include "served.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

static const uint32_t SEVEN = 7;

// No scalar or size can make its kernel hang or fault, so each run that still makes sense has a result.
static void publish_harmless_job(const owner *o) {
  cuhold_job job = one_step(o->f.pool, "multiply",
                            ARGS(cuhold_arg_input(0), cuhold_arg_output(0), cuhold_arg_u32(1), cuhold_arg_scalar(0)));
  OK(cuhold_pool_publish(o->f.pool, JOBS({"farm", o->f.job}, {"times", job})));
}

static uint64_t next_random(uint64_t *state) {
  *state = *state * 6364136223846793005 + 1442695040888963407;
  return *state >> 24;
}

// Changes a byte or a word that is in use, or one beside it. Most of the memory is zeros that no one reads.
static void scribble(mapping memory, uint64_t *random) {
  static size_t used[1 << 16];
  size_t count = 0;
  volatile uint64_t *words = (uint64_t *)memory.start;
  for (size_t i = 0; i + 1 < memory.bytes / 8 && count < COUNT(used); i++)
    if (words[i]) used[count++] = i;
  for (int left = 1 + next_random(random) % 4; left > 0 && count > 0; left--) {
    volatile uint64_t *word = words + used[next_random(random) % count] + (next_random(random) % 8 == 0);
    const uint64_t noise = next_random(random), shift = next_random(random) % 8 * 8;
    const uint64_t changes[] = {*word + 1,  *word - 1,  *word ^ 1ull << noise % 64, *word ^ (noise & 0xff) << shift,
                                UINT64_MAX, 0,          noise % memory.bytes,       memory.bytes - noise % 8192};
    *word = changes[next_random(random) % COUNT(changes)];
  }
}

typedef struct {
  const owner *o;
  uint64_t seed;
} vandal;

// The owner is stopped for every other scribble, so that it is sure to fall between an order and its reading.
static void overwrite_own_memory(void *context) {
  const vandal *v = context;
  uint64_t random = v->seed;
  cuhold_ticket tickets[4];
  mapping memory;
  client c = connect_inherited(v->o);
  cuhold_job job = job_named(c.remote, "times");
  EQUAL(shared_mappings(&memory, 1), 1);
  for (int round = 0; round < 6; round++) {
    size_t count = 0;
    if (round % 2 == 0) stop_process(getppid());
    while (count < COUNT(tickets) &&
           !cuhold_job_submit(job, RUN(INPUT(&SEVEN, 4), OUTPUT(4), SCALAR(cuhold_arg_u32(6))), 0, &tickets[count]))
      count++;
    if (count > 0 && next_random(&random) % 4 == 0) OK(cuhold_ticket_cancel(tickets[0]));
    scribble(memory, &random);
    if (round % 2 == 0) EQUAL(kill(getppid(), SIGCONT), 0);
    // It may get any error or result, but must not crash.
    for (size_t i = 0; i < count; i++) {
      cuhold_ticket_wait(tickets[i], 2);
      cuhold_ticket_read(tickets[i], 0, 0, &(uint32_t){0}, 4);
      OK(cuhold_close(tickets[i].id));
    }
    cuhold_remote_job(c.remote, "times", &(cuhold_job){0});
  }
  OK(cuhold_shutdown(c.f.instance, PATIENCE_MS));
}

// SCRIBBLERS is how many clients do so, and SCRIBBLE_SEED the first one's seed.
TEST(clients_that_overwrite_their_shared_memory_harm_only_themselves, SIM) {
  const char *count = getenv("SCRIBBLERS") ?: "50", *seed = getenv("SCRIBBLE_SEED") ?: "1";
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = 4, .client_bytes = 16 * KiB));
  publish_harmless_job(&o);
  bystander *b = start_bystander(&o);
  for (int i = 0; i < atoi(count); i++)
    EQUAL(await_child(start_child(overwrite_own_memory, &(vandal){&o, atoi(seed) + i})), 0);
  stop_bystander(b);
  EVENTUALLY(client_count(&o) == 0 && info_of(o.f.pool).waiting + info_of(o.f.pool).running == 0);
  EQUAL(info_of(o.f.pool).losses, 0);
  close_farm(&o.f);
}

// The first members can lie in 128 ways, and to follow each through all the rest would take the owner seconds.
TEST(a_struct_of_far_too_many_members_is_refused_before_it_is_laid_out, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  const uint64_t ends[2] = {0};
  const cuhold_field fields[] = {{0, cuhold_arg_input(0)}, {8, cuhold_arg_output(0)}};
  cuhold_job job = one_step(o.f.pool, "apply", ARGS(cuhold_arg_struct(ends, 16, fields, 2), cuhold_arg_scalar(0)));
  OK(cuhold_pool_publish(o.f.pool, JOBS({"farm", job})));
  const cuhold_member word = {NULL, cuhold_arg_u32(1)}, bytes[] = {{NULL, cuhold_arg_u8(1)}, {NULL, cuhold_arg_u8(2)}};
  static cuhold_member members[4000];
  for (size_t i = 0; i < COUNT(members); i++) members[i] = word;
  for (size_t i = 0; i < 7; i++)
    members[3 * i + 1] = bytes[0], members[3 * i + 2] = (cuhold_member){NULL, cuhold_arg_members(bytes, 2)};
  cuhold_arg huge = cuhold_arg_members(members, COUNT(members));
  cuhold_ticket ticket = start_run(c.f.job, RUN(INPUT(&SEVEN, 4), OUTPUT(4), SCALAR(huge)));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_wait(ticket, PATIENCE_MS), "4007 fields");
  close_farm(&o.f);
}

static int plain_connection(const char *path) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  int made = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  EQUAL(connect(made, (struct sockaddr *)&address, sizeof address), 0);
  return made;
}

static void send_with_descriptor(int socket, const void *data, size_t bytes, int descriptor) {
  union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof descriptor)];
  } control = {{CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS}};
  memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
  struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, bytes}, .msg_iovlen = 1,
                           .msg_control = &control, .msg_controllen = sizeof control};
  EQUAL(sendmsg(socket, &message, MSG_NOSIGNAL), bytes);
}

TEST(whatever_a_client_sends_on_its_socket_is_dropped, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  bystander *b = start_bystander(&o);
  const uint8_t *junk = noise(10000, 1);
  int silent = plain_connection(o.path), noisy = plain_connection(o.path), ends[2];
  EQUAL(pipe2(ends, O_NONBLOCK), 0);
  for (size_t i = 0; i < 1000; i++) send_with_descriptor(noisy, junk, i * 10, ends[1]);
  close(ends[1]);
  // End of file, so the owner has kept no copy.
  EVENTUALLY(read(ends[0], &(char){0}, 1) == 0);
  await_progress(b);
  EQUAL(client_count(&o), 3);
  EQUAL(shutdown(noisy, SHUT_WR), 0);
  close(silent);
  EVENTUALLY(client_count(&o) == 1);
  stop_bystander(b);
  close_farm(&o.f);
}

static void misuse_inherited_sockets(void *context) {
  (void)context;
  int ends[2], type;
  unsigned count = 0;
  EQUAL(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
  for (int number = 3; number < 256; number++) {
    bool is_socket = getsockopt(number, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0;
    if (!is_socket || type != SOCK_SEQPACKET) continue;
    count++;
    EQUAL(write(number, "a line of a log\n", 16), 16);
    EQUAL(write(number, "", 0), 0);
    send_with_descriptor(number, "", 1, ends[1]);
  }
  EQUAL(count, 1);
  close(ends[1]);
  EVENTUALLY(read(ends[0], &(char){0}, 1) == 0);
}

TEST(a_child_that_writes_to_what_it_inherited_keeps_no_other_out, ANY) {
  // What the case itself was given is no part of it.
  for (int number = 3; number < 256; number++) close(number);
  owner o = open_owner(NULL, POOL(), NULL);
  EQUAL(await_child(start_child(misuse_inherited_sockets, NULL)), 0);
  client c = connect_inherited(&o);
  check_runs(&c.f, 3);
  EQUAL(client_count(&o), 1);
  close_farm(&o.f);
}
