/* Memory follows the load: after a burst, at a limit, and with the background thread. */
#include "support/api.h"
#include "support/test.h"

#include <semaphore.h>
#include <signal.h>

enum { SLEEPERS = 32, RECORDS = 200000, SURVIVOR_EVERY = 300 };
static sem_t done;

static void *work_and_sleep(void *seed) {
  uint64_t random = (uintptr_t)seed;
  void *live[200] = {0};
  for (int i = 0; i < 10000; i++) {
    void **slot = &live[next_random(&random) % LENGTH(live)];
    free(*slot);
    *slot = touched(random_size(&random, 16, 64 * KIB));
  }
  free_all(live, LENGTH(live));
  sem_post(&done);
  sleep_for_good();
}

/* Leaves sleepers' caches, a cycle that has been learnt, and slabs with few survivors. Returns the
 * most that may be resident once the process is quiet. */
static long burst(void) {
  void **blocks = pointer_table(RECORDS);
  long before = resident();
  for (int round = 0; round < 3; round++) {
    for (size_t i = 0; i < RECORDS; i++) blocks[i] = touched(600);
    for (size_t i = 0; i < RECORDS; i++)
      if (round < 2 || i % SURVIVOR_EVERY) free(blocks[i]);
  }
  sem_init(&done, 0, 0);
  for (size_t i = 0; i < SLEEPERS; i++) start_thread(work_and_sleep, (void *)i);
  for (size_t i = 0; i < SLEEPERS; i++) sem_wait(&done);
  long touched_by_survivors = (RECORDS / SURVIVOR_EVERY + 1) * 2 * getpagesize();
  long bound = before + touched_by_survivors * 5 / 4 + (long)(16 * MIB + SLEEPERS * 128 * KIB);
  COMPARE(resident(), >, 2 * bound);
  return bound;
}

/* Argument: the size of the calls that go on, a thousand a second. */
CASE(a_quiet_process_gives_memory_back) {
  long bound = burst();
  for (int tenths = 0; tenths < 150 && resident() > bound; tenths++)
    for (int i = 0; i < 50; i++) free(must(malloc(argument(0)))), usleep(2000);
  COMPARE(resident(), <=, bound);
}

CASE(a_trim_reaches_the_quiet_figure_at_once) {
  long bound = burst();
  malloc_trim(0);
  COMPARE(resident(), <=, bound);
}

CASE(the_kernel_can_take_what_a_sleeping_process_keeps) {
  void **blocks = pointer_table(300);
  long before = resident();
  for (int round = 0; round < 3; round++) {
    for (size_t i = 0; i < 300; i++) blocks[i] = touched(MIB);
    free_all(blocks, 300);
  }
  COMPARE(resident() - before, >=, 280 * MIB);
  COMPARE(resident() - offered_to_the_kernel() - before, <=, 80 * MIB);
}

static void rest_until_quiet(void) {
  long bound = burst();
  for (int tenths = 0; tenths < 150 && resident() > bound; tenths++) usleep(100000);
  COMPARE(resident(), <=, bound);
}

/* For HAKMEM_BACKGROUND. */
CASE(the_background_thread_serves_a_process_that_makes_no_call_and_its_child) {
  COMPARE(status_field("Threads:"), ==, 2);
  run_in_child(rest_until_quiet);
  rest_until_quiet();
}

CASE(the_background_thread_takes_no_signal) {
  sigset_t user;
  sigemptyset(&user);
  sigaddset(&user, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &user, NULL);
  CHECK(status_field("Threads:") == 2 && kill(getpid(), SIGUSR1) == 0);
  usleep(20000);
  COMPARE(sigwaitinfo(&user, NULL), ==, SIGUSR1);
}

CASE(the_background_thread_ends_with_the_last_other) {
  COMPARE(status_field("Threads:"), ==, 2);
  pthread_exit(NULL);
}

static void **phase;
static size_t phase_size;

static void *build_a_phase(void *unused) {
  for (size_t i = 0; i < 200 * MIB / phase_size; i++) phase[i] = touched(phase_size);
  sem_post(&done);
  sleep_for_good();
  return unused;
}

/* For a limit of 256 MiB. Each phase is built by a thread that then sleeps, and leaves survivors. */
CASE(changing_sizes_and_threads_stay_under_the_limit) {
  static const size_t sizes[] = {1000, 50 * MIB, 500, MIB, 32 * KIB, 25 * MIB, 2000, 50 * MIB};
  phase = pointer_table(200 * MIB / 500);
  sem_init(&done, 0, 0);
  for (size_t i = 0; i < LENGTH(sizes); i++) {
    size_t count = 200 * MIB / (phase_size = sizes[i]);
    start_thread(build_a_phase, NULL);
    sem_wait(&done);
    shuffle(phase, count, i);
    free_all(phase, count - count / 400);
  }
  report("peak", (size_t)peak_resident());
}

enum { TRADED = 4000 };
static void *held[2][TRADED];
static pthread_barrier_t turn;

/* The cache lines that hold live blocks of both threads. */
static size_t shared_lines(void) {
  static uintptr_t lines[2 * TRADED];
  size_t count = 0;
  for (size_t i = 0; i < LENGTH(lines); i++) lines[i] = (uintptr_t)held[i % 2][i / 2] / 64 * 2 + i % 2;
  check_disjoint((void **)lines, LENGTH(lines), 0);
  for (size_t i = 1; i < LENGTH(lines); i++) count += lines[i - 1] % 2 == 0 && lines[i] == lines[i - 1] + 1;
  return count;
}

static void *trade_then_churn(void *index) {
  void **own = held[(uintptr_t)index];
  uint64_t random = (uintptr_t)index;
  for (size_t i = 0; i < TRADED; i++) own[i] = must(malloc(argument(0)));
  if (pthread_barrier_wait(&turn)) {
    for (size_t i = 0; i < TRADED; i += 2) {
      void *traded = held[0][i];
      held[0][i] = held[1][i], held[1][i] = traded;
    }
    report("after the trade", shared_lines());
  }
  pthread_barrier_wait(&turn);
  for (int i = 0; i < 4000000; i++) {
    void **slot = &own[next_random(&random) % TRADED];
    free(*slot);
    *slot = must(malloc(argument(0)));
  }
  pthread_barrier_wait(&turn);
  return NULL;
}

/* Argument: the block size. */
CASE(threads_that_traded_blocks_stop_sharing_lines) {
  pthread_barrier_init(&turn, NULL, 2);
  run_threads(2, trade_then_churn);
  report("after the churn", shared_lines());
}

static void *fill_every_stack_and_end(void *unused) {
  void *blocks[24];
  for (size_t size = 8; size <= TINY_MAX; size += size / 8 + 16) {
    for (size_t i = 0; i < LENGTH(blocks); i++) blocks[i] = must(malloc(size));
    free_all(blocks, LENGTH(blocks));
  }
  pthread_barrier_wait(&turn);
  return unused;
}

CASE(threads_that_have_ended_leave_no_metadata) {
  long before = resident();
  pthread_barrier_init(&turn, NULL, 2000);
  run_threads(2000, fill_every_stack_and_end);
  malloc_trim(0);
  COMPARE(resident() - before, <=, 8 * MIB);
}
