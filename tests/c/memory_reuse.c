/* Memory that one thread or one size has finished with serves the next. */
#include "support/test.h"

#include <semaphore.h>

static const size_t PHASE = 96 * MIB;
static void **blocks;
static size_t block_size;
static sem_t done;

static void *allocate_a_phase(void *unused) {
  for (size_t i = 0; i < PHASE / block_size; i++) blocks[i] = touched(block_size);
  return unused;
}

static void *free_a_phase(void *unused) {
  free_all(blocks, PHASE / block_size);
  return unused;
}

static void *run_then_sleep(void *body) {
  ((thread_body *)body)(NULL);
  sem_post(&done);
  sleep_for_good();
}

static void run_in_a_thread_that_stays(thread_body *body) {
  start_thread(run_then_sleep, (void *)body);
  sem_wait(&done);
}

/* Argument: the block size. */
CASE(a_allocates_b_frees_c_allocates) {
  block_size = argument(0);
  blocks = pointer_table(PHASE / block_size);
  sem_init(&done, 0, 0);
  long before = peak_resident();
  run_in_a_thread_that_stays(allocate_a_phase);
  long one_phase = peak_resident() - before;
  run_in_a_thread_that_stays(free_a_phase);
  run_in_a_thread_that_stays(allocate_a_phase);
  COMPARE(peak_resident() - before, <=, one_phase * 13 / 10);
}

CASE(memory_is_reused_when_sizes_change_between_phases) {
  static const size_t sizes[] = {127, 1000, 8 * KIB, MIB, 255, 48 * MIB, 128 * KIB, 511};
  blocks = pointer_table(PHASE / sizes[0]);
  long before = peak_resident();
  for (size_t i = 0; i < LENGTH(sizes); i++) {
    block_size = sizes[i];
    allocate_a_phase(NULL);
    free_a_phase(NULL);
    COMPARE(peak_resident() - before, <=, PHASE * 13 / 10);
  }
}

/* The cases below report resident bytes a quarter of the way through, and at the end. */

/* The consumer stays LAG batches behind, so the live bytes hardly depend on the scheduler. */
enum { BATCH = 500, QUEUE = 8, LAG = 6, BATCHES = 4000 };
static void *queue[QUEUE][BATCH];
static sem_t filled, emptied;

static void *consume(void *unused) {
  for (size_t batch = 0; batch < BATCHES - LAG; batch++) {
    sem_wait(&filled);
    free_all(queue[batch % QUEUE], BATCH);
    sem_post(&emptied);
  }
  return unused;
}

CASE(bounded_queue) {
  uint64_t random = 1;
  sem_init(&filled, 0, 0);
  sem_init(&emptied, 0, QUEUE);
  pthread_t consumer = start_thread(consume, NULL);
  for (size_t batch = 0; batch < BATCHES; batch++) {
    if (batch == BATCHES / 4) report("early", (size_t)resident());
    sem_wait(&emptied);
    for (size_t i = 0; i < BATCH; i++) queue[batch % QUEUE][i] = touched(random_size(&random, 16, 4 * KIB));
    if (batch >= LAG) sem_post(&filled);
  }
  report("late", (size_t)resident());
  join(consumer);
}

static void *leave_one_block(void *unused) {
  (void)unused;
  void *scratch[] = {touched(24), touched(200), touched(2000)};
  free_all(scratch, LENGTH(scratch));
  return touched(40);
}

CASE(threads_that_each_leave_one_block) {
  for (int started = 0; started < 20000; started += 10) {
    if (started == 5000) report("early", (size_t)resident());
    run_threads(10, leave_one_block);
  }
  report("late", (size_t)resident());
}

static void park_threads_after(thread_body *work) {
  sem_init(&done, 0, 0);
  for (int i = 0; i < 2000; i++) run_in_a_thread_that_stays(work);
  report("late", (size_t)resident());
}

CASE(parked_threads) { park_threads_after(leave_one_block); }

static void *serve_a_request(void *unused) {
  static uint64_t random; /* The threads take turns. */
  for (int round = 0; round < 20; round++) {
    void *scratch[20];
    for (size_t i = 0; i < LENGTH(scratch); i++) scratch[i] = touched(random_size(&random, 16, 4 * KIB));
    free_all(scratch, LENGTH(scratch));
  }
  return unused;
}

CASE(threads_parked_after_work) { park_threads_after(serve_a_request); }
