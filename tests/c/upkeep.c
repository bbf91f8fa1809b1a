/* Reclaiming against allocation, sleep, fork and the end of threads, with every block's contents
 * checked. Arguments: a seed, and the number of rounds. */
#include "support/test.h"

#include <stdatomic.h>

enum { WORKERS = 6, OWN = 300, SHARED = 256 };

struct block {
  uint32_t size, seed;
};

static _Atomic(struct block *) shared[SHARED];
static _Atomic size_t finished;

static struct block *make(uint64_t *random) {
  uint64_t choice = next_random(random);
  size_t size = random_size(random, 16, choice % 500 == 0 ? 20 * MIB : choice % 8 ? TINY_MAX : 300 * KIB);
  struct block *block = must(choice % 7 ? malloc(size) : calloc(1, size));
  CHECK(choice % 7 || holds(block, size, 0));
  *block = (struct block){(uint32_t)size - sizeof *block, (uint32_t)(choice >> 32) | 1};
  fill(block + 1, block->size, block->seed);
  return block;
}

static void drop(struct block *block) {
  CHECK(!block || holds(block + 1, block->size, block->seed));
  free(block);
}

/* Bursts, between naps that are about as long as a visitor's wait. */
static void *work(void *seed) {
  uint64_t random = (uintptr_t)seed;
  struct block *own[OWN] = {0};
  for (size_t bursts = 1 + next_random(&random) % 12; bursts--; usleep(next_random(&random) % 1500)) {
    for (size_t calls = random_size(&random, 1, 3000); calls--;) {
      uint64_t choice = next_random(&random);
      struct block **slot = &own[choice % OWN];
      if (choice >> 60 == 0) *slot = atomic_exchange(&shared[(choice >> 32) % SHARED], *slot);
      drop(*slot);
      *slot = bursts % 3 ? make(&random) : NULL;
    }
  }
  for (size_t i = 0; i < OWN; i++) drop(own[i]);
  return NULL;
}

static void *work_in_new_threads(void *index) {
  for (size_t round = 0; round < argument(1); round++)
    join(start_thread(work, (void *)(argument(0) << 32 | round << 8 | (uintptr_t)index)));
  finished++;
  return NULL;
}

static void work_in_the_child(void) {
  pthread_t other = start_thread(work, (void *)argument(0));
  for (size_t i = 0; i < SHARED; i++) drop(atomic_exchange(&shared[i], NULL));
  malloc_trim(0);
  work((void *)~argument(0));
  join(other);
}

CASE(contents_survive_reclaiming) {
  uint64_t random = argument(0);
  for (size_t i = 0; i < WORKERS; i++) start_thread(work_in_new_threads, (void *)i);
  while (finished < WORKERS) {
    if (next_random(&random) % 16) malloc_trim(0);
    else run_in_child(work_in_the_child);
    usleep(next_random(&random) % 2000);
  }
}
