/* Making, marking and checking blocks. */
#include "test.h"

const size_t tier_sizes[] = {1,         15,            16,      200,      TINY_MAX, TINY_MAX + 1,
                             20 * KIB,  256 * KIB, 256 * KIB + 1, 3 * MIB, 32 * MIB, 32 * MIB + 1};

void *must(void *block) {
  CHECK(block != NULL);
  return block;
}

bool is_aligned(const void *block, size_t alignment) { return (uintptr_t)block % alignment == 0; }

/* splitmix64, which is good from any seed. */
uint64_t next_random(uint64_t *state) {
  uint64_t value = *state += 0x9E3779B97F4A7C15;
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

size_t random_size(uint64_t *state, size_t min, size_t max) {
  unsigned doublings = (unsigned)(__builtin_clzl(min | 1) - __builtin_clzl(max));
  size_t top = max >> next_random(state) % (doublings + 1);
  return top <= min ? min : min + next_random(state) % (top - min + 1);
}

void shuffle(void **blocks, size_t count, uint64_t seed) {
  for (size_t left = count; left > 1; left--) {
    size_t chosen = next_random(&seed) % left;
    void *block = blocks[chosen];
    blocks[chosen] = blocks[left - 1];
    blocks[left - 1] = block;
  }
}

static unsigned char pattern(uint32_t seed, size_t offset) {
  return (unsigned char)((seed * 0x9E3779B1u * (2 * (uint32_t)offset + 1)) >> 24);
}

/* Samples sit at round offsets, so they meet those of whatever block was there before. */
static size_t next_marked(size_t offset, size_t size) {
  const size_t head = 1200, tail = 128;
  if (++offset < head || offset + tail >= size) return offset;
  size_t stride = size <= 256 * KIB ? 512 : size <= 2 * MIB ? 16 * KIB : size <= 8 * MIB ? 256 * KIB : 8 * MIB;
  size_t sample = (offset + stride - 1) & -stride;
  return sample < size - tail ? sample : size - tail;
}

void fill(void *block, size_t size, uint32_t seed) {
  for (size_t offset = 0; offset < size; offset = next_marked(offset, size))
    ((unsigned char *)block)[offset] = pattern(seed, offset);
}

bool keeps(const void *block, size_t size, size_t kept, uint32_t seed) {
  for (size_t offset = 0; offset < size && offset < kept; offset = next_marked(offset, size))
    if (((const unsigned char *)block)[offset] != pattern(seed, offset)) return false;
  return true;
}

bool holds(const void *block, size_t size, uint32_t seed) { return keeps(block, size, size, seed); }

void *touched(size_t size) {
  volatile char *block = must(malloc(size));
  for (size_t offset = 0; offset < size; offset += 4 * KIB) block[offset] = 1;
  block[size - 1] = 1;
  return (void *)block;
}

void **pointer_table(size_t count) {
  void **table = mmap(NULL, count * sizeof *table, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  CHECK(table != MAP_FAILED);
  return table;
}

void **allocate_all(size_t count, size_t size) {
  void **blocks = pointer_table(count);
  for (size_t i = 0; i < count; i++) blocks[i] = must(malloc(size));
  return blocks;
}

void free_all(void **blocks, size_t count) {
  for (size_t i = 0; i < count; i++) free(blocks[i]);
}

static int by_address(const void *left, const void *right) {
  uintptr_t a = (uintptr_t)*(void *const *)left, b = (uintptr_t)*(void *const *)right;
  return (a > b) - (a < b);
}

void check_disjoint(void **blocks, size_t count, size_t size) {
  qsort(blocks, count, sizeof *blocks, by_address);
  for (size_t i = 1; i < count; i++) COMPARE((uintptr_t)blocks[i] - (uintptr_t)blocks[i - 1], >=, size);
}
