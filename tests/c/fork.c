/* fork in a process whose other threads hold the allocator's locks, or stdio's. */
#include "support/mappings.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

static void allocate_in_shared_tiers(void) {
  uint64_t random = (uint64_t)getpid() % 8;
  for (int i = 0; i < 6; i++) churn(&random);
  free(touched(300 * KIB));
  free(must(malloc(33 * MIB)));
}

static void *allocate_in_a_thread(void *unused) {
  allocate_in_shared_tiers();
  return unused;
}

static void use_the_heap_in_the_child(void) {
  allocate_in_shared_tiers();
  malloc_trim(0);
  /* The new thread reuses the stack, and so the TLS address, of one that vanished. */
  join(start_thread(allocate_in_a_thread, NULL));
}

static void fork_repeatedly(void) {
  churn_in_background(3);
  for (int i = 0; i < 60; i++) run_in_child(use_the_heap_in_the_child);
}

CASE(fork_while_other_threads_allocate) { fork_repeatedly(); }

static void register_allocating_handlers(void) {
  COMPARE(pthread_atfork(allocate_in_shared_tiers, allocate_in_shared_tiers, allocate_in_shared_tiers), ==, 0);
}

EARLY(fork_handlers_registered_before_ours_may_allocate) { register_allocating_handlers(); }

CASE(fork_handlers_registered_before_ours_may_allocate) { fork_repeatedly(); }

CASE(fork_handlers_registered_after_ours_may_allocate) {
  allocate_in_shared_tiers();
  register_allocating_handlers();
  fork_repeatedly();
}

/* Holds a stream's lock while it allocates. */
static void *read_long_lines(void *stream) {
  for (;;) {
    char *line = NULL;
    size_t capacity = 0;
    rewind(stream);
    CHECK(getline(&line, &capacity, stream) > 0);
    free(line);
  }
  return NULL;
}

/* Holds the list of streams while it waits for a stream's lock. */
static void *flush_all_streams(void *unused) {
  for (;;) fflush(NULL);
  return unused;
}

CASE(fork_while_other_threads_use_stdio) {
  static char text[600 * KIB];
  memset(text, 'x', sizeof text);
  start_thread(read_long_lines, must(fmemopen(text, sizeof text, "r")));
  start_thread(flush_all_streams, NULL);
  for (int i = 0; i < 100; i++) run_in_child(allocate_in_shared_tiers);
  /* exit would close the stream under the reader. */
  _exit(0);
}

static void **inherited;

static void free_the_inherited_blocks(void) {
  for (size_t i = 0; i < LENGTH(tier_sizes); i++) CHECK(holds(inherited[i], tier_sizes[i], 4));
  free_all(inherited, LENGTH(tier_sizes));
  use_every_tier(1, false);
}

static void *make_the_inherited_blocks(void *done) {
  for (size_t i = 0; i < LENGTH(tier_sizes); i++) fill(inherited[i] = must(malloc(tier_sizes[i])), tier_sizes[i], 4);
  pthread_barrier_wait(done);
  sleep_for_good();
}

CASE(a_child_may_free_the_blocks_of_a_thread_that_vanished) {
  static pthread_barrier_t done;
  pthread_barrier_init(&done, NULL, 2);
  inherited = pointer_table(LENGTH(tier_sizes));
  start_thread(make_the_inherited_blocks, &done);
  pthread_barrier_wait(&done);
  run_in_child(free_the_inherited_blocks);
  free_the_inherited_blocks();
}

/* A library that keeps its own state whole across fork, and allocates under its lock. */
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_the_library(void) { pthread_mutex_lock(&library_lock); }

static void unlock_the_library(void) { pthread_mutex_unlock(&library_lock); }

static void *use_the_library(void *unused) {
  for (;; usleep(50)) lock_the_library(), allocate_in_shared_tiers(), unlock_the_library();
  return unused;
}

EARLY(a_prepare_handler_may_wait_for_a_thread_that_allocates) {
  COMPARE(pthread_atfork(lock_the_library, unlock_the_library, unlock_the_library), ==, 0);
}

CASE(a_prepare_handler_may_wait_for_a_thread_that_allocates) {
  start_thread(use_the_library, NULL);
  for (int i = 0; i < 60; i++) run_in_child(use_the_heap_in_the_child);
}

/* As a pool of workers does that shuts down before each fork. */
static void run_a_thread_to_its_end(void) { join(start_thread(allocate_in_a_thread, NULL)); }

EARLY(fork_handlers_may_start_and_join_threads) {
  COMPARE(pthread_atfork(run_a_thread_to_its_end, run_a_thread_to_its_end, run_a_thread_to_its_end), ==, 0);
}

CASE(fork_handlers_may_start_and_join_threads) { fork_repeatedly(); }

/* glibc 2.41 takes the lock of its list of these streams after the prepare handlers. */
static void *keep_ten_pipes_open(void *unused) {
  FILE *pipes[10] = {0};
  for (size_t i = 0;; i = (i + 1) % LENGTH(pipes)) {
    if (pipes[i]) pclose(pipes[i]);
    pipes[i] = must(popen("exit", "r"));
  }
  return unused;
}

CASE(fork_while_other_threads_use_popen) {
  for (int i = 0; i < 2; i++) start_thread(keep_ten_pipes_open, NULL);
  for (int i = 0; i < 100; i++) run_in_child(allocate_in_shared_tiers);
  _exit(0);
}

static volatile int forks, is_child;

static void fork_soon(void) { setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300}, NULL); }

/* The child goes on with the call that was interrupted. */
static void fork_now(int number) {
  int status;
  (void)number;
  if ((is_child = fork() == 0)) return;
  CHECK(wait(&status) > 0 && status == 0);
  forks++;
  fork_soon();
}

CASE(a_single_thread_may_fork_in_a_signal_handler) {
  signal(SIGALRM, fork_now);
  fork_soon();
  for (uint64_t random = 1; forks < 200 && !is_child;) churn(&random);
  if (is_child) use_the_heap_in_the_child();
  _exit(0);
}

/* Argument: a library whose destructor calls `at_unload`. */
CASE(a_destructor_may_fork) {
  void (**at_unload)(void) = must(dlsym(must(dlopen(text_argument(0), RTLD_NOW)), "at_unload"));
  *at_unload = fork_repeatedly;
}

/* The raw call runs no handler. Only the kernel can tell the child what it is. */
CASE(a_child_may_allocate_though_no_fork_handler_ran) {
  churn_in_background(3);
  for (int i = 0, status; i < 60; i++) {
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) allocate_in_shared_tiers(), malloc_trim(0), _exit(0);
    CHECK(wait(&status) > 0 && status == 0);
  }
}

/* As before Linux 4.14, or under an emulator. */
CASE(fork_works_where_the_kernel_wipes_no_page) {
  const struct mapping *mappings;
  allocate_in_shared_tiers();
  for (size_t i = 0, count = read_mappings(&mappings); i < count; i++)
    madvise((void *)mappings[i].start, mappings[i].end - mappings[i].start, MADV_KEEPONFORK);
  fork_repeatedly();
}
