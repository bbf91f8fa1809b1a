/* fork in a process whose other threads hold the allocator's locks, or stdio's. */
#include "support/test.h"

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
