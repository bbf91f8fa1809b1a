/* hakmem_compact. Arguments: the number of blocks, their least and greatest size, and whether they
 * are in a private heap. */
#include "support/api.h"
#include "support/test.h"

static hakmem_heap_t *heap;

/* A block starts with its size. */
static size_t **make_blocks(void) {
  size_t **blocks = (size_t **)pointer_table(argument(0));
  uint64_t random = 1;
  heap = argument(3) ? must(hakmem_heap_new(0)) : NULL;
  for (size_t i = 0; i < argument(0); i++) {
    size_t size = argument(1) + next_random(&random) % (argument(2) - argument(1) + 1);
    blocks[i] = must(heap ? hakmem_heap_malloc(heap, size) : malloc(size));
    memset(blocks[i], (char)size, size);
    *blocks[i] = size;
  }
  return blocks;
}

static size_t pass(size_t **blocks, size_t count) {
  size_t moved = 0;
  for (size_t i = 0; i < count; i++) {
    size_t usable = malloc_usable_size(blocks[i]), *block = must(hakmem_compact(blocks[i]));
    CHECK(malloc_usable_size(block) == usable && ((char *)block)[*block - 1] == (char)*block);
    moved += block != blocks[i];
    blocks[i] = block;
  }
  return moved;
}

static int by_address(const void *left, const void *right) {
  return (*(char **)left > *(char **)right) - (*(char **)left < *(char **)right);
}

/* A fifth argument says whether the passes go in the order of the addresses. */
CASE(survivors) {
  long before = resident() + argument(0) * sizeof(void *);
  size_t **blocks = make_blocks(), count = argument(0) / 10, live = 0;
  shuffle((void **)blocks, argument(0), 1);
  free_all((void **)blocks + count, argument(0) - count);
  if (argument(4)) qsort(blocks, count, sizeof *blocks, by_address);
  size_t used = heap ? hakmem_heap_used(heap) : 0;
  for (int turn = 0; turn < 3; turn++) pass(blocks, count);
  hakmem_trim();
  for (size_t i = 0; i < count; i++) live += *blocks[i];
  report("live", live);
  report("resident", resident() - before);
  report("moved_later", pass(blocks, count));
  if (heap) COMPARE(hakmem_heap_used(heap), ==, used);
  check_disjoint((void **)blocks, count, argument(1));
}

CASE(dense) {
  size_t **blocks = make_blocks();
  COMPARE(pass(blocks, argument(0)), ==, 0);
  hakmem_trim();
  COMPARE(pass(blocks, argument(0)), ==, 0);
}

CASE(any_block_is_taken_and_keeps_its_alignment) {
  CHECK(!hakmem_compact(NULL));
  FOR_EACH_TIER_SIZE(size) {
    void *block = must(malloc(size));
    fill(block, size, 1);
    CHECK(holds(hakmem_compact(block), size, 1));
  }
  void **blocks = pointer_table(20000);
  size_t moved = 0;
  for (size_t i = 0; i < 20000; i++) blocks[i] = must(aligned_alloc(256, 100));
  shuffle(blocks, 20000, 1);
  free_all(blocks + 2000, 18000);
  for (size_t i = 0; i < 2000; i++) {
    void *block = hakmem_compact(blocks[i]);
    CHECK(is_aligned(block, 256));
    moved += block != blocks[i];
  }
  COMPARE(moved, >, 1000);
}
