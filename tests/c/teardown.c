/* Calls that come after a thread or the process has begun to end. */
#include "support/api.h"
#include "support/test.h"

#include <limits.h>
#include <signal.h>

static pthread_key_t key;
static uintptr_t first_round_that_allocates;

/* Enough calls that the allocator has reason to set up a cache for the thread. */
static void allocate_a_little(void) {
  for (int i = 0; i < 100; i++) {
    void *blocks[] = {touched(24), touched(700), touched(3000)};
    free_all(blocks, LENGTH(blocks));
  }
}

/* Sets its key again each time, so it also runs after every other destructor's last turn. */
static void destructor(void *value) {
  uintptr_t round = (uintptr_t)value;
  if (round >= first_round_that_allocates) allocate_a_little();
  pthread_setspecific(key, (void *)(round + 1));
}

static void *arm_the_destructor(void *unused) {
  if (first_round_that_allocates == 0) {
    allocate_a_little();
    /* glibc allocates this text, and frees it after all the destructors. */
    must(strerror(-1));
  }
  pthread_setspecific(key, (void *)1);
  return unused;
}

static void check_no_thread_state_leaks(void) {
  allocate_a_little();
  COMPARE(pthread_key_create(&key, destructor), ==, 0);
  long warm = 0;
  for (int started = 0; started < 50000; started += 10) {
    if (started == 1000) warm = resident();
    run_threads(10, arm_the_destructor);
  }
  COMPARE(resident() - warm, <=, 2 * MIB);
}

CASE(calls_after_thread_destructors_leak_nothing) { check_no_thread_state_leaks(); }

CASE(a_first_call_in_the_last_destructor_round_leaks_nothing) {
  first_round_that_allocates = PTHREAD_DESTRUCTOR_ITERATIONS;
  check_no_thread_state_leaks();
}

static void *held_until_exit;

static void *work_in_a_thread(void *unused) {
  use_every_tier(2, false);
  return unused;
}

static void work_during_exit(void) {
  CHECK(holds(held_until_exit, 5000, 1));
  held_until_exit = must(realloc(held_until_exit, 6000));
  use_every_tier(1, false);
  join(start_thread(work_in_a_thread, NULL));
}

/* exit flushes streams last of all, after every library's destructor. */
static ssize_t work_while_flushing(void *cookie, const char *text, size_t length) {
  (void)cookie, (void)text;
  work_during_exit();
  report("flushed", length);
  return (ssize_t)length;
}

CASE(calls_after_exit_has_begun) {
  fill(held_until_exit = must(malloc(5000)), 5000, 1);
  churn_in_background(2);
  COMPARE(atexit(work_during_exit), ==, 0);
  fputc('x', must(fopencookie(NULL, "w", (cookie_io_functions_t){.write = work_while_flushing})));
}

static void *cached_in_the_destructor;

static void churn_in_the_destructor(void *unused) {
  (void)unused;
  allocate_a_little();
  size_t before = heap_stats().cached;
  free(cached_in_the_destructor = must(malloc(5000)));
  free(must(malloc(5000)));
  COMPARE(heap_stats().cached, >, before);
}

CASE(a_busy_thread_destructor_gets_a_cache) {
  allocate_a_little();
  COMPARE(pthread_key_create(&key, churn_in_the_destructor), ==, 0);
  join(start_thread(arm_the_destructor, NULL));
  CHECK(cached_in_the_destructor);
}

static void allocate_and_leave(int number) {
  (void)number;
  use_every_tier(1, false);
  report("handled", 1);
  _exit(0);
}

/* For the OFF mode, where a double free is found when the block reaches its slab. */
CASE(a_crash_handler_may_allocate_after_a_late_report) {
  void **blocks = allocate_all(5000, 24);
  signal(SIGABRT, allocate_and_leave);
  free_all(blocks, 2000);
  free(blocks[1999]);
  free_all(blocks + 2000, 2990);
  malloc_trim(0);
}
