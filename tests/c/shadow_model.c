/* Threads make random calls on a shared table of blocks. The table is the model: it knows what
 * every live block must hold, so an overlap, a lost byte or a stale calloc shows as a wrong byte. */
#include "support/test.h"

enum { THREADS = 4, GENERATIONS = 3, SLOTS = 2048, BURST = 1500 };

static struct slot {
  pthread_mutex_t lock;
  void *block;
  size_t usable;
  uint32_t pattern;
} slots[SLOTS];

static uint64_t generation_seed;
static size_t steps_per_thread;

static size_t any_size(uint64_t *random) {
  uint64_t choice = next_random(random) % 4000;
  if (choice < 1600) return next_random(random) % (TINY_MAX + 1);
  if (choice < 3200) return random_size(random, 0, TINY_MAX);
  if (choice < 3950) return random_size(random, TINY_MAX + 1, 256 * KIB);
  if (choice < 3997) return random_size(random, 256 * KIB, 32 * MIB);
  return random_size(random, 32 * MIB, 80 * MIB);
}

static void *allocate_aligned(uint64_t *random, size_t size) {
  size_t alignment = (size_t)8 << next_random(random) % (next_random(random) % 8 ? 8 : 19);
  void *block = NULL;
  switch (next_random(random) % 5) {
    case 0: block = memalign(alignment, size); break;
    case 1: block = aligned_alloc(alignment, size); break;
    case 2: COMPARE(posix_memalign(&block, alignment, size), ==, 0); break;
    case 3: block = valloc(size), alignment = (size_t)getpagesize(); break;
    default: block = pvalloc(size), alignment = (size_t)getpagesize();
  }
  CHECK(is_aligned(block, alignment));
  return block;
}

static void *allocate(uint64_t *random, size_t size) {
  switch (next_random(random) % 8) {
    case 0: return allocate_aligned(random, size);
    case 1: return realloc(NULL, size);
    case 2: {
      void *block = must(calloc(1, size));
      CHECK(holds(block, size, 0));
      return block;
    }
    default: return malloc(size);
  }
}

static void record(struct slot *slot, void *block, size_t size, uint64_t *random) {
  CHECK(is_aligned(must(block), 16));
  slot->block = block;
  slot->usable = malloc_usable_size(block);
  slot->pattern = (uint32_t)next_random(random);
  COMPARE(slot->usable, >=, size);
  fill(block, slot->usable, slot->pattern);
}

static void verify(const struct slot *slot) {
  COMPARE(malloc_usable_size(slot->block), ==, slot->usable);
  CHECK(holds(slot->block, slot->usable, slot->pattern));
}

static void resize(struct slot *slot, uint64_t *random) {
  size_t nearby = slot->usable / 2 + next_random(random) % (slot->usable + 1);
  size_t size = 1 + (next_random(random) % 2 ? nearby : any_size(random));
  verify(slot);
  void *block = must(realloc(slot->block, size));
  CHECK(keeps(block, slot->usable, size, slot->pattern));
  record(slot, block, size, random);
}

/* Weak, so that the test also runs on allocators from before C23. */
__attribute__((weak)) void free_sized(void *block, size_t size);

static void release(struct slot *slot) {
  verify(slot);
  if (free_sized && slot->pattern % 8 == 0) free_sized(slot->block, slot->usable);
  else free(slot->block);
  slot->block = NULL;
}

static void step(struct slot *slot, uint64_t *random) {
  pthread_mutex_lock(&slot->lock);
  if (!slot->block) {
    size_t size = any_size(random);
    record(slot, allocate(random, size), size, random);
  } else if (next_random(random) % 4 == 0) {
    resize(slot, random);
  } else {
    release(slot);
  }
  pthread_mutex_unlock(&slot->lock);
}

/* Many blocks of one size overflow the thread's cache, which scattered sizes never do. */
static void burst(uint64_t *random) {
  struct slot held[BURST];
  size_t size = random_size(random, 0, 4 * KIB), count = next_random(random) % BURST;
  for (size_t i = 0; i < count; i++) record(&held[i], malloc(size), size, random);
  for (size_t i = 0; i < count; i += 2) release(&held[i]);
  if (next_random(random) % 4 == 0) malloc_trim(0);
  for (size_t i = 1; i < count; i += 2) release(&held[i]);
}

static void *make_random_calls(void *index) {
  uint64_t random = generation_seed + (uintptr_t)index;
  for (size_t i = 0; i < steps_per_thread; i++) {
    step(&slots[next_random(&random) % SLOTS], &random);
    if (next_random(&random) % 1500 == 0) burst(&random);
  }
  return NULL;
}

/* Arguments: seed, steps. Each generation of threads inherits the blocks of the last. */
CASE(random_calls) {
  uint64_t seed = argument(0);
  steps_per_thread = argument(1) / THREADS / GENERATIONS;
  for (size_t i = 0; i < SLOTS; i++) pthread_mutex_init(&slots[i].lock, NULL);
  for (int generation = 0; generation < GENERATIONS; generation++) {
    generation_seed = next_random(&seed);
    run_threads(THREADS, make_random_calls);
  }
  for (size_t i = 0; i < SLOTS; i++)
    if (slots[i].block) release(&slots[i]);
}
