/* Work for the allocator to do while a case makes its life hard. */
#include "test.h"

struct block {
  void *address;
  size_t size;
  uint32_t seed;
};

static bool granted(const void *address, bool may_fail) {
  if (address) return true;
  CHECK(may_fail);
  COMPARE(errno, ==, ENOMEM);
  return false;
}

static void obtain(struct block *block, size_t size, bool may_fail) {
  errno = 0;
  size_t alignment = block->seed % 5 == 0 ? 4 * KIB : 16;
  bool zeroed = alignment == 16 && block->seed % 2;
  block->address = zeroed ? calloc(1, size) : alignment == 16 ? malloc(size) : memalign(alignment, size);
  block->size = granted(block->address, may_fail) ? size : 0;
  CHECK(is_aligned(block->address, alignment));
  CHECK(!zeroed || holds(block->address, block->size, 0));
  fill(block->address, block->size, block->seed);
}

static void resize(struct block *block, size_t size, bool may_fail) {
  errno = 0;
  void *moved = realloc(block->address, size);
  if (!granted(moved, may_fail)) return;
  CHECK(keeps(moved, block->size, size, block->seed));
  block->address = moved;
  block->size = size;
  fill(moved, size, block->seed);
}

static void release(const struct block *block) {
  CHECK(holds(block->address, block->size, block->seed));
  errno = EDOM;
  free(block->address);
  COMPARE(errno, ==, EDOM);
}

static void use_each_tier_once(uint32_t seed, bool may_fail) {
  static const struct {
    size_t size, count;
  } groups[] = {{24, 200}, {900, 150}, {5000, 40}, {200 * KIB, 6}, {MIB, 4}, {9 * MIB, 2}, {34 * MIB, 2}};
  struct block blocks[512];
  size_t count = 0;
  for (size_t group = 0; group < LENGTH(groups); group++) {
    for (size_t i = 0; i < groups[group].count; i++, count++) {
      blocks[count].seed = seed * 1001 + (uint32_t)count + 1;
      obtain(&blocks[count], groups[group].size, may_fail);
    }
  }
  for (size_t i = 0; i < count; i += 2) resize(&blocks[i], blocks[i].size * 2 + 1, may_fail);
  for (size_t i = 0; i < count; i += 2) resize(&blocks[i], blocks[i].size * 5 / 8 + 1, may_fail);
  for (size_t i = 1; i < count; i += 2) release(&blocks[i]);
  malloc_trim(0);
  for (size_t i = 0; i < count; i += 2) release(&blocks[i]);
}

void use_every_tier(uint32_t seed, bool may_fail) {
  use_each_tier_once(seed, may_fail);
  /* This time the memory is recycled, and calloc gets the blocks that malloc got before. */
  use_each_tier_once(seed + 1, may_fail);
}

void churn(uint64_t *random) {
  struct block blocks[300];
  size_t size = random_size(random, 16, MIB);
  size_t count = size <= 4 * KIB ? LENGTH(blocks) : 8;
  for (size_t i = 0; i < count; i++) {
    blocks[i] = (struct block){must(malloc(size)), 16, (uint32_t)next_random(random)};
    fill(blocks[i].address, blocks[i].size, blocks[i].seed);
  }
  for (size_t i = 0; i < count; i++) release(&blocks[i]);
}

static void *churn_for_good(void *seed) {
  for (uint64_t random = (uintptr_t)seed;;) churn(&random);
  return NULL;
}

void churn_in_background(size_t threads) {
  for (size_t i = 0; i < threads; i++) start_thread(churn_for_good, (void *)i);
}
