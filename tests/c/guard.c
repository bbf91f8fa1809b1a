/* Bugs that only the guard sees. Each reports the block that it harms. */
#include "support/test.h"

static volatile char *announced_block(size_t size) {
  char *block = must(malloc(size));
  report("address", (uintptr_t)block);
  return block;
}

/* Arguments: the size, and the offset to write at. */
CASE(write_after_free) {
  volatile char *block = announced_block(argument(0));
  free((void *)block);
  block[argument(1)] ^= 1;
  /* Long enough for the block to leave the quarantine and be handed out again. */
  for (int round = 0; round < 100; round++) free_all(allocate_all(1000, argument(0)), 1000);
}

/* Overruns a block of every tiny size by one byte: the NUL of a string that just does not fit. */
CASE(overrun_every_size) {
  for (size_t size = 0; size <= TINY_MAX; size++) {
    volatile char *block = announced_block(size);
    block[size] = '\0';
    free((void *)block);
  }
}

CASE(overrun_then_realloc) {
  volatile char *block = announced_block(20);
  block[20] = '\0';
  free(realloc((void *)block, 21));
}

CASE(overrun_after_shrinking) {
  volatile char *block = must(realloc(must(malloc(28)), 20));
  report("address", (uintptr_t)block);
  block[20] = '\0';
  free((void *)block);
}

CASE(a_freed_block_is_poisoned_and_held_back) {
  volatile char *block = must(calloc(1, 64));
  free((void *)block);
  for (size_t i = 0; i < 64; i++) CHECK(block[i] != 0);
  for (int i = 0; i < 16; i++) {
    void *next = must(malloc(64));
    CHECK(next != block);
    free(next);
  }
}
