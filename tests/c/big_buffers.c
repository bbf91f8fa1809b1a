/* realloc and calloc do no more work than they must. Work is counted, not timed. */
#include "support/test.h"

/* Arguments: the number of buffers, the step, and the final size. */
CASE(grow_in_steps) {
  char *buffers[2] = {0};
  size_t count = argument(0), step = argument(1), final = argument(2), moved_bytes = 0;
  long faults = page_faults();
  for (size_t size = step; size <= final; size += step) {
    for (size_t i = 0; i < count; i++) {
      uintptr_t old = (uintptr_t)buffers[i];
      buffers[i] = must(realloc(buffers[i], size));
      if ((uintptr_t)buffers[i] != old) moved_bytes += size - step;
      buffers[i][size - 1] = (char)(size / step + i);
    }
    /* Growing by an eighth at each move comes to nine times the final size. */
    COMPARE(moved_bytes, <=, 12 * count * final);
  }
  COMPARE(page_faults() - faults, <=, 6 * count * final / (4 * KIB));
  for (size_t size = step; size <= final; size += step)
    for (size_t i = 0; i < count; i++) CHECK(buffers[i][size - 1] == (char)(size / step + i));
}

CASE(shrinking_256_mib_to_1_kib_releases_the_rest) {
  long before = resident();
  char *buffer = touched(256 * MIB);
  fill(buffer, KIB, 1);
  buffer = must(realloc(buffer, KIB));
  CHECK(holds(buffer, KIB, 1));
  COMPARE(malloc_usable_size(buffer), <=, 64 * KIB);
  COMPARE(resident() - before, <=, 16 * MIB);
}

CASE(calloc_of_1_gib_touches_nothing_else) {
  long before = peak_resident(), faults = page_faults();
  for (size_t round = 0; round < 50; round++) {
    volatile char *block = must(calloc(1, GIB));
    CHECK(block[12345] == 0);
    block[12345] = 1;
    free((void *)block);
  }
  COMPARE(peak_resident() - before, <=, 4 * MIB);
  COMPARE(page_faults() - faults, <=, 50 * 10);
}

CASE(calloc_leaves_fresh_pages_untouched) {
  long before = resident();
  for (int i = 0; i < 32; i++) must(calloc(1, 8 * MIB));
  COMPARE(resident() - before, <=, 16 * MIB);
}

/* Writes one byte in each `stride` of a zeroed block, and returns the page faults of the last round. */
static long use_zeroed_blocks(size_t size, size_t stride) {
  long faults = 0;
  for (int round = 0; round < 6; round++) {
    faults = page_faults();
    volatile char *block = must(calloc(1, size));
    for (size_t at = 777; at < size; at += stride) {
      CHECK(block[at] == 0);
      block[at] = 1;
    }
    faults = page_faults() - faults;
    free((void *)block);
  }
  return faults;
}

CASE(calloc_hands_back_sparse_blocks_and_keeps_dense_ones) {
  for (size_t size = 24 * MIB; size <= 48 * MIB; size *= 2) {
    malloc_trim(0);
    long before = resident();
    use_zeroed_blocks(size, 2 * MIB);
    COMPARE(resident() - before, <=, 3 * MIB);
    COMPARE(use_zeroed_blocks(size, 4 * KIB), <=, 50);
  }
}

static long add_stacks(size_t size) {
  long before = resident();
  for (int i = 0; i < 1000; i++) memset((char *)must(malloc(size)) + size - 8 * KIB, 1, 8 * KIB);
  return resident() - before;
}

/* Argument: the block size. Reports the huge pages of blocks that are filled, between two sets of
 * which only the top is used. */
CASE(stacks_and_buffers) {
  const size_t size = argument(0);
  COMPARE(add_stacks(size), <=, 40 * MIB);
  long huge = resident_in_huge_pages();
  for (size_t i = 0; i < 256 * MIB / size; i++) memset(must(malloc(size)), (int)argument(1), size);
  report("huge", (size_t)(resident_in_huge_pages() - huge));
  COMPARE(add_stacks(size), <=, 40 * MIB);
}

CASE(strings_that_are_lengthened_once_get_no_headroom) {
  for (size_t size = 130; size < 100 * KIB; size *= 3) {
    const size_t count = 8 * MIB / size, longer = size + size / 4;
    size_t usable = 0;
    for (size_t i = 0; i < count; i++) usable += malloc_usable_size(must(realloc(must(malloc(size)), longer)));
    COMPARE(usable, <=, count * longer * 5 / 4);
  }
}
