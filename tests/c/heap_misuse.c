/* Programs that misuse a private heap's block of the size given. Each reports its address first. */
#include "support/api.h"
#include "support/test.h"

static hakmem_heap_t *heap;

/* The last of `count` blocks. */
static char *victim(size_t count) {
  char *block = NULL;
  heap = must(hakmem_heap_new(0));
  while (count--) block = must(hakmem_heap_malloc(heap, argument(0)));
  report("address", (uintptr_t)block);
  return block;
}

CASE(double_free) {
  char *block = victim(3);
  free(must(block));
  free(block);
}

CASE(free_after_destroy) {
  char *block = victim(3);
  hakmem_heap_destroy(heap);
  free(block);
}

CASE(free_after_a_big_heap_is_destroyed) {
  char *block = victim(16 * MIB / (argument(0) + 32) + 1);
  hakmem_heap_destroy(heap);
  free(block);
}

CASE(free_after_reset_and_reuse_of_the_slab) {
  char *block = victim(3);
  hakmem_heap_reset(heap);
  CHECK(must(hakmem_heap_malloc(heap, argument(0))) != block);
  free(block);
}

/* The ordinary heap takes over all the slabs, and hands out every block but this one. */
CASE(free_after_malloc_has_taken_the_slab) {
  size_t count = 16 * MIB / (argument(0) + 32);
  char *block = victim(count), *neighbour;
  hakmem_heap_destroy(heap);
  do neighbour = must(malloc(argument(0)));
  while (((uintptr_t)neighbour ^ (uintptr_t)block) >> 16 && --count);
  CHECK(neighbour != block);
  free(block);
}

CASE(realloc_after_destroy) {
  char *block = victim(3);
  hakmem_heap_destroy(heap);
  must(realloc(block, 1));
}

CASE(compact_after_destroy) {
  char *block = victim(3);
  hakmem_heap_destroy(heap);
  hakmem_compact(block);
}

CASE(interior_pointer) { free(must(victim(3) + 16)); }

CASE(overrun_found_at_destroy) {
  ((volatile char *)victim(3))[argument(0)] = 1;
  hakmem_heap_destroy(heap);
}

CASE(double_destroy) {
  heap = must(hakmem_heap_new(0));
  report("address", (uintptr_t)heap);
  hakmem_heap_destroy(heap);
  hakmem_heap_destroy(heap);
}
