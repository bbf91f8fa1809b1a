/* Threads that lose the CPU, or get a signal, while inside the allocator. */
#include "support/kernel.h"
#include "support/test.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

static void use_one_cpu(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
}

static void *churn_for_a_while(void *seed) {
  uint64_t random = (uintptr_t)seed;
  for (int i = 0; i < 1500; i++) churn(&random);
  return NULL;
}

CASE(many_threads_on_one_cpu_finish_without_yielding) {
  use_one_cpu();
  forbid_calls((const long[]){SYS_sched_yield}, 1);
  run_threads(32, churn_for_a_while);
}

enum { WAITERS = 31 };
static pthread_barrier_t start;
static pid_t waiters[WAITERS];
static _Atomic bool stall_next_call, is_stalled;

static void nap(void) { perform((struct call){SYS_nanosleep, {(uintptr_t)&(struct timespec){0, 1000000}}}); }

static long stall_when_told(struct call call) {
  if (stall_next_call) {
    stall_next_call = false;
    for (is_stalled = true; is_stalled;) nap();
  }
  return perform(call);
}

static void *grow_the_heap(void *index) {
  waiters[(uintptr_t)index] = gettid();
  pthread_barrier_wait(&start);
  for (int i = 0; i < 4; i++) must(malloc(8 * MIB));
  sleep_for_good();
}

static bool is_asleep(pid_t thread) {
  char path[64], text[128] = "";
  snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
  int file = open(path, O_RDONLY);
  CHECK(read(file, text, sizeof text - 1) > 0);
  close(file);
  return strstr(text, ") S");
}

/* One thread is held inside a system call, with whatever lock it has. The others must all fall
 * asleep. If they spin instead, this case runs into its timeout. */
CASE(threads_sleep_while_a_lock_holder_is_stalled) {
  use_one_cpu();
  intercept_memory_calls(stall_when_told);
  pthread_barrier_init(&start, NULL, WAITERS + 1);
  for (size_t i = 0; i < WAITERS; i++) start_thread(grow_the_heap, (void *)i);
  stall_next_call = true;
  pthread_barrier_wait(&start);
  while (!is_stalled) nap();
  for (size_t i = 0; i < WAITERS; i++)
    while (!is_asleep(waiters[i])) nap();
  is_stalled = false;
}

static _Atomic size_t signals;

static void count_signal(int number) {
  (void)number;
  signals++;
}

static void *churn_under_signals(void *seed) {
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, NULL);
  use_every_tier((uint32_t)(uintptr_t)seed, false);
  for (uint64_t random = (uintptr_t)seed; signals < 3000;) churn(&random);
  return NULL;
}

CASE(a_10_khz_signal_does_no_harm) {
  /* No SA_RESTART, so waits end with EINTR; blocked here, so the workers get every signal. */
  struct sigaction action = {.sa_handler = count_signal};
  sigaddset(&action.sa_mask, SIGALRM);
  CHECK(sigaction(SIGALRM, &action, NULL) == 0 && sigprocmask(SIG_BLOCK, &action.sa_mask, NULL) == 0);
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL) == 0);
  run_threads(8, churn_under_signals);
}
