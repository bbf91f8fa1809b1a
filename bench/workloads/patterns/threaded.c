/* Patterns with threads. The total work is the same for any number of them, and a thread that
 * has to wait sleeps, so that more threads than cores still measure the allocator. */
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "blocks.h"

enum { QUEUE_BATCHES = 4 };

/* Aligned, so that the harness itself shares no cache line between threads. */
struct worker {
  _Alignas(128) pthread_t thread;
  char **slots;
  uint32_t slot_count, operations;
  uint64_t seed;
  struct queue *queue;
  bool consumes;
};

static struct worker *new_workers(uint32_t count, uint32_t slots_each, uint32_t operations_each) {
  enum { GAP = 128 / sizeof(char *) };
  struct worker *workers = map_array(count, sizeof *workers);
  char **slots = map_array((size_t)count * (slots_each + GAP), sizeof *slots);
  for (uint32_t i = 0; i < count; i++)
    workers[i] = (struct worker){.slots = slots + (size_t)i * (slots_each + GAP),
                                 .slot_count = slots_each,
                                 .operations = operations_each,
                                 .seed = i + 1};
  return workers;
}

/* Runs `body` once for each worker, all at the same time, each on a new thread. */
static void run_wave(struct worker *workers, uint32_t count, void *(*body)(void *)) {
  /* 64 stacks of this size fit glibc's stack cache, so a new thread costs no mmap. */
  enum { STACK_SIZE = 256 * 1024 };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  for (uint32_t i = 0; i < count; i++) {
    int error = pthread_create(&workers[i].thread, &attributes, body, &workers[i]);
    if (error) fail("cannot start a thread: %s", strerror(error));
  }
  for (uint32_t i = 0; i < count; i++) pthread_join(workers[i].thread, NULL);
  pthread_attr_destroy(&attributes);
}

static uint32_t smaller(uint32_t a, uint32_t b) { return a < b ? a : b; }

static void *replace_inherited(void *argument) {
  struct worker *worker = argument;
  char **slots = worker->slots;
  uint32_t count = worker->slot_count;
  uint64_t state = worker->seed;
  for (uint32_t left = worker->operations; left; left--) {
    uint64_t random = next_random(&state);
    char **slot = &slots[pick_index(random, count)];
    read_and_free(*slot);
    *slot = new_block(random);
  }
  worker->seed = state;
  return NULL;
}

/* A server after Larson and Krishnan: a thread replaces `extra` blocks and exits, and a new one
 * inherits its blocks. */
uint64_t inheritance(const struct row *row) {
  struct worker *workers = new_workers(row->threads, row->live / row->threads, row->extra);
  for (uint32_t i = 0; i < row->threads; i++)
    fill_slots(workers[i].slots, workers[i].slot_count, ~workers[i].seed);

  uint64_t start = now_ns();
  for (uint32_t left = row->operations / row->extra, wave; left; left -= wave) {
    wave = smaller(left, row->threads);
    run_wave(workers, wave, replace_inherited);
  }
  uint64_t elapsed = now_ns() - start;

  for (uint32_t i = 0; i < row->threads; i++) drain_slots(workers[i].slots, workers[i].slot_count);
  return elapsed;
}

/* Counts the batches of a ring that one producer and one consumer share. */
struct queue {
  _Alignas(128) sem_t empty;
  sem_t full;
};

static void *produce_or_consume(void *argument) {
  struct worker *worker = argument;
  struct queue *queue = worker->queue;
  uint32_t batch_size = worker->slot_count / QUEUE_BATCHES;
  for (uint32_t turn = 0, left = worker->operations, count; left; turn++, left -= count) {
    char **batch = worker->slots + turn % QUEUE_BATCHES * batch_size;
    count = smaller(left, batch_size);
    if (worker->consumes) {
      sem_wait(&queue->full);
      drain_slots(batch, count);
      sem_post(&queue->empty);
    } else {
      sem_wait(&queue->empty);
      fill_slots(batch, count, next_random(&worker->seed));
      sem_post(&queue->full);
    }
  }
  return NULL;
}

/* Pipelines of two threads. Messages travel in long batches, or the queue would take the time. */
uint64_t producer_consumer(const struct row *row) {
  if (row->threads % 2) fail("producers and consumers come in pairs: THREADS must be even");
  uint32_t pairs = row->threads / 2;
  struct worker *workers = new_workers(row->threads, row->live / pairs, row->operations / pairs);
  struct queue *queues = map_array(pairs, sizeof *queues);
  for (uint32_t i = 0; i < pairs; i++) {
    struct worker *producer = &workers[2 * i], *consumer = producer + 1;
    sem_init(&queues[i].empty, 0, QUEUE_BATCHES);
    sem_init(&queues[i].full, 0, 0);
    producer->queue = &queues[i];
    *consumer = *producer;
    consumer->consumes = true;
  }
  uint64_t start = now_ns();
  run_wave(workers, row->threads, produce_or_consume);
  return now_ns() - start;
}

/* Leaves the block in the first slot as its answer. */
static void *serve_request(void *argument) {
  struct worker *worker = argument;
  fill_slots(worker->slots, worker->slot_count, next_random(&worker->seed));
  drain_slots(worker->slots + 1, worker->slot_count - 1);
  return NULL;
}

/* A thread for each request. Here `live` counts the blocks of one thread. */
uint64_t short_threads(const struct row *row) {
  struct worker *workers = new_workers(row->threads, row->live, row->live);
  uint64_t start = now_ns();
  for (uint32_t left = row->operations / row->live, wave; left; left -= wave) {
    wave = smaller(left, row->threads);
    run_wave(workers, wave, serve_request);
    for (uint32_t i = 0; i < wave; i++) read_and_free(workers[i].slots[0]);
  }
  return now_ns() - start;
}

static void *scribble(void *argument) {
  enum { WRITES = 16 };
  struct worker *worker = argument;
  if (worker->slots[0]) read_and_free(worker->slots[0]);
  for (uint32_t left = worker->operations; left; left--) {
    volatile uint64_t *counter = checked(malloc(sizes[0]));
    *counter = 0;
    for (int i = 0; i < WRITES; i++) *counter += 1;
    free((void *)counter);
  }
  return NULL;
}

/* Each thread writes to a small block of its own, which is slow if the allocator puts two
 * threads' blocks in one cache line. If `extra` is set, each thread first frees one of a row of
 * neighbours that the main thread allocated, which tempts the allocator to reuse it there. */
uint64_t false_sharing(const struct row *row) {
  struct worker *workers = new_workers(row->threads, 1, row->operations / row->threads);
  if (row->extra)
    for (uint32_t i = 0; i < row->threads; i++) workers[i].slots[0] = new_block(0);
  uint64_t start = now_ns();
  run_wave(workers, row->threads, scribble);
  return now_ns() - start;
}
