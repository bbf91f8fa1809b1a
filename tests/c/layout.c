/* Where blocks lie, what precedes them, and how much room they waste. */
#include "support/test.h"

static unsigned header_for(size_t size) {
  static const size_t largest[] = {15, 31, 47, 63, 127, 255, 511, TINY_MAX};
  unsigned class = 0;
  while (size > largest[class]) class++;
  return 0xA0 | class;
}

static unsigned byte_before(const void *block) { return ((const volatile unsigned char *)block)[-1]; }

CASE(every_tiny_size_has_its_header) {
  /* The second round gets recycled blocks. */
  for (int round = 0; round < 2; round++) {
    for (size_t size = 0; size <= TINY_MAX; size++) {
      void *blocks[] = {malloc(size), calloc(size, 1), realloc(NULL, size), malloc(size)};
      for (size_t i = 0; i < LENGTH(blocks); i++) memset(must(blocks[i]), 0, malloc_usable_size(blocks[i]));
      for (size_t i = 0; i < LENGTH(blocks); i++) COMPARE(byte_before(blocks[i]), ==, header_for(size));
      free_all(blocks, LENGTH(blocks));
    }
  }
}

/* Reports whether the header of a block is still there after its free. */
CASE(header_after_free) {
  void **blocks = allocate_all(2, 40);
  free(blocks[0]);
  report("kept", byte_before(blocks[0]) == header_for(40));
}

/* The room that a block takes up: the least distance between blocks like it. */
static size_t slot_size(size_t size, size_t alignment) {
  void *blocks[24];
  size_t least = SIZE_MAX;
  for (size_t i = 0; i < LENGTH(blocks); i++) blocks[i] = must(alignment ? memalign(alignment, size) : malloc(size));
  check_disjoint(blocks, LENGTH(blocks), size);
  for (size_t i = 1; i < LENGTH(blocks); i++) {
    size_t distance = (uintptr_t)blocks[i] - (uintptr_t)blocks[i - 1];
    if (distance < least) least = distance;
  }
  free_all(blocks, LENGTH(blocks));
  return least;
}

CASE(slot_of_16_bytes) { report("slot", slot_size(16, 0)); }

CASE(tiny_blocks_waste_at_most_16_bytes_or_an_eighth) {
  for (size_t size = 0; size <= TINY_MAX; size++) {
    size_t allowed = size / 8 > 16 ? size / 8 : 16;
    COMPARE(slot_size(size, 0), <=, size + allowed);
  }
}

CASE(larger_blocks_waste_at_most_a_quarter) {
  /* One byte more than the last block could hold is the worst case for the next. */
  for (size_t size = TINY_MAX + 1; size < 40 * MIB;) {
    void *block = must(malloc(size));
    size_t usable = malloc_usable_size(block);
    COMPARE(usable, <=, size + size / 4);
    if (size < MIB) COMPARE(slot_size(size, 0), <=, size + size / 4);
    free(block);
    size = usable + 1;
  }
}

CASE(over_aligned_blocks_waste_about_their_alignment) {
  for (size_t alignment = 32; alignment <= 4 * MIB; alignment *= 2)
    for (size_t size = 1; size < 300 * KIB; size = size * 3 + 5)
      COMPARE(slot_size(size, alignment), <=, size + size / 4 + alignment + 16);
}

CASE(a_block_that_grows_in_small_steps_moves_once_in_each_class) {
  unsigned char *block = must(malloc(64));
  int moves = 0;
  for (size_t size = 65; size <= TINY_MAX; size++) {
    uintptr_t old = (uintptr_t)block;
    block = must(realloc(block, size));
    moves += (uintptr_t)block != old;
    COMPARE(block[-1], ==, 0xA4 + (size >= 128) + (size >= 256) + (size >= 512));
  }
  COMPARE(moves, ==, 4);
}

static void *free_then_allocate(void *block) {
  free(block);
  return must(malloc(8));
}

CASE(a_new_thread_does_not_reuse_the_block_that_it_was_handed) {
  uintptr_t kept = (uintptr_t)must(malloc(8));
  uintptr_t own = (uintptr_t)join(start_thread(free_then_allocate, must(malloc(8))));
  COMPARE(own / (4 * KIB), !=, kept / (4 * KIB));
}
