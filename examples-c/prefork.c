// A pre-fork server whose children share one GPU context. The parent owns a pool and publishes a job; each child
// connects, and runs it. No child loads the driver, so one costs no GPU memory and can compute at once.
//
//   make build/examples-c/prefork
//   build/examples-c/prefork
//
// To stay whole, the parent is also the client: the children take its requests from one socket that they share.
// Run it from the repository's root. Without a GPU, set CUHOLD_DRIVER=sim.
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "must.h"

enum { CHILDREN = 3, REQUESTS = 30, COUNT = 256 };

typedef struct {
  double a[COUNT], b[COUNT];
} request;

static _Noreturn void die(const char *message) {
  fprintf(stderr, "prefork: %s\n", message);
  exit(1);
}

static void list_gpus(void) {
  uint32_t gpus;
  must(cuhold_device_count(&gpus));
  for (uint32_t i = 0; i < gpus; i++) {
    cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
    must(cuhold_device_describe(i, &info));
    printf("GPU %u: %s\n", (unsigned)i, info.name);
  }
  fflush(stdout); // Or each child would print it again.
}

// With no path, the pool is only for the children that are forked from now on.
static cuhold_pool start_pool(cuhold_instance cuda) {
  char ptx[1 << 14];
  FILE *file = fopen("kernels/mean.ptx", "rb");
  if (!file) die("cannot read kernels/mean.ptx; run this from the repository's root");
  size_t bytes = fread(ptx, 1, sizeof ptx, file);
  fclose(file);

  cuhold_pool pool;
  cuhold_job job;
  cuhold_launch_config config = cuhold_launch_1d(COUNT, 256);
  cuhold_arg args[] = {cuhold_arg_input(0), cuhold_arg_input(1), cuhold_arg_output(0), cuhold_arg_i32(COUNT)};
  must(cuhold_pool_create(cuda, NULL, &pool));
  must(cuhold_pool_load(pool, ptx, bytes));
  must(cuhold_job_create(pool, &(cuhold_step){"mean", &config, args, 4}, 1, &job));
  must(cuhold_pool_listen(pool, NULL, &(cuhold_named_job){"mean", job}, 1, NULL));
  return pool;
}

// Gives NULL, or why it failed.
static const char *compute(cuhold_job job, const request *asked, double *answer) {
  cuhold_ticket ticket;
  uint64_t bytes = sizeof asked->a;
  cuhold_run run = CUHOLD_RUN_INIT;
  run.inputs = (cuhold_input[]){{asked->a, bytes}, {asked->b, bytes}}, run.input_count = 2;
  run.output_bytes = &bytes, run.output_count = 1;
  // CUHOLD_OK is 0, so the chain stops at the first failure.
  int failed = cuhold_job_submit(job, &run, TIMEOUT_MS, &ticket) || cuhold_ticket_wait(ticket, TIMEOUT_MS) ||
               cuhold_ticket_read(ticket, 0, 0, answer, bytes);
  cuhold_close(ticket.id);
  return failed ? cuhold_last_error() : NULL;
}

// Answers requests until the parent closes its end. An instance stays usable across a fork.
static void serve(cuhold_instance cuda, cuhold_pool pool, int socket) {
  cuhold_remote remote;
  cuhold_job job;
  must(cuhold_pool_connect(cuda, pool, TIMEOUT_MS, &remote));
  must(cuhold_remote_job(remote, "mean", &job));

  request asked;
  double answer[COUNT];
  int served = 0;
  for (; recv(socket, &asked, sizeof asked, 0) == sizeof asked; served++) {
    const char *error = compute(job, &asked, answer);
    if (!error && send(socket, answer, sizeof answer, MSG_NOSIGNAL) < 0) error = strerror(errno);
    if (error) {
      shutdown(socket, SHUT_RDWR); // Or the parent would wait for this answer for ever.
      die(error);
    }
  }
  must(cuhold_shutdown(cuda, TIMEOUT_MS));
  printf("child %d: served %d\n", (int)getpid(), served);
}

static void ask(int socket, int number) {
  request asked;
  double answer[COUNT];
  for (int i = 0; i < COUNT; i++) asked.a[i] = i, asked.b[i] = i * number;
  if (send(socket, &asked, sizeof asked, MSG_NOSIGNAL) < 0 || recv(socket, answer, sizeof answer, 0) != sizeof answer)
    die("a child has failed");
  for (int i = 0; i < COUNT; i++)
    if (answer[i] != (asked.a[i] + asked.b[i]) / 2) die("an answer is wrong");
}

int main(void) {
  cuhold_instance cuda;
  must(cuhold_init(NULL, &cuda));
  list_gpus();
  cuhold_pool pool = start_pool(cuda);

  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) die(strerror(errno));
  for (int i = 0; i < CHILDREN; i++) {
    pid_t child = fork();
    if (child < 0) die(strerror(errno));
    if (child == 0) {
      close(ends[0]);
      serve(cuda, pool, ends[1]);
      fflush(stdout);
      _exit(0); // The exit handlers are the parent's.
    }
  }
  close(ends[1]);

  for (int number = 0; number < REQUESTS; number++) ask(ends[0], number);
  close(ends[0]);
  for (int i = 0, status; i < CHILDREN; i++)
    if (wait(&status) < 0 || status != 0) die("a child has failed");

  cuhold_pool_info info = CUHOLD_POOL_INFO_INIT;
  must(cuhold_pool_describe(pool, &info));
  printf("the pool made %d runs\n", (int)info.succeeded);
  printf("%d requests to %d children, all correct\n", REQUESTS, CHILDREN);
  must(cuhold_shutdown(cuda, TIMEOUT_MS));
  return 0;
}
