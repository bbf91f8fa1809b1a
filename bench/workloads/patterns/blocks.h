/* The steps that the patterns share. All are free of branches that depend on a random number. */
#ifndef BLOCKS_H
#define BLOCKS_H

#include <stdlib.h>

#include "../common/harness.h"
#include "../common/random.h"
#include "patterns.h"

enum { SIZE_COUNT = 1024, PAGE = 4096, MARK = 0x5a };

extern uint32_t sizes[SIZE_COUNT];

/* Fills `sizes` as programs ask: multiples of 8, and each doubling as likely as the next. */
void set_sizes(uint32_t min, uint32_t max);

/* Zeroed memory for the harness's own arrays, which stay out of the heap under test. */
void *map_array(size_t count, size_t element_size);

/* Uses the low bits of `random`, which pick_index leaves alone. */
static inline size_t pick_size(uint64_t random) { return sizes[random % SIZE_COUNT]; }

static inline void *checked(void *block) {
  if (__builtin_expect(!block, 0)) fail("out of memory");
  return block;
}

static inline char *new_aligned(size_t alignment, size_t size) {
  void *block;
  if (posix_memalign(&block, alignment, size)) fail("out of memory");
  return block;
}

static inline char *write_ends(char *block, size_t size) {
  block[0] = block[size - 1] = MARK;
  return block;
}

static inline char *write_pages(char *block, size_t size) {
  for (size_t offset = PAGE; offset < size; offset += PAGE) block[offset] = MARK;
  return write_ends(block, size);
}

static inline char *new_block(uint64_t random) {
  size_t size = pick_size(random);
  return write_ends(checked(malloc(size)), size);
}

static inline void read_and_free(char *block) {
  if (__builtin_expect(block[0] != MARK, 0)) fail("a live block lost its contents");
  free(block);
}

static inline void fill_slots(char **slots, uint32_t count, uint64_t seed) {
  for (uint32_t i = 0; i < count; i++) slots[i] = new_block(next_random(&seed));
}

static inline void drain_slots(char **slots, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) read_and_free(slots[i]);
}

#endif
