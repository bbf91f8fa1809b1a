/* What jemalloc's manual promises of the mallocx family. */
#include "support/test.h"

#include "support/mallocx.h"

static const size_t alignments[] = {1, 32, 64, 512, 4 * KIB, 2 * MIB};
#define FOR_EACH_ALIGNMENT(alignment) \
  for (size_t a_ = 0, alignment; a_ < LENGTH(alignments) && (alignment = alignments[a_]); a_++)

/* Leaves a written block for the next such request to find. */
static void soil(size_t size, int flags) {
  void *block = must(mallocx(size, flags));
  fill(block, sallocx(block, 0), 7);
  dallocx(block, 0);
}

CASE(mallocx_aligns_and_zeroes_every_usable_byte) {
  FOR_EACH_ALIGNMENT(alignment) FOR_EACH_TIER_SIZE(size) {
    int flags = MALLOCX_ALIGN(alignment);
    soil(size, flags);
    void *block = must(mallocx(size, flags | MALLOCX_ZERO | MALLOCX_TCACHE_NONE));
    CHECK(is_aligned(block, alignment));
    COMPARE(sallocx(block, 0), >=, size);
    COMPARE(sallocx(block, 0), ==, malloc_usable_size(block));
    CHECK(holds(block, sallocx(block, 0), 0));
    free(block);
    sdallocx(must(malloc(size)), size, 0);
  }
}

static void check_prediction(size_t size, int flags) {
  void *block = must(mallocx(size, flags));
  COMPARE(nallocx(size, flags), ==, sallocx(block, 0));
  sdallocx(block, size, flags);
}

CASE(nallocx_gives_the_size_that_mallocx_would) {
  FOR_EACH_ALIGNMENT(alignment) {
    uint64_t random = alignment;
    FOR_EACH_TIER_SIZE(size) check_prediction(size, MALLOCX_ALIGN(alignment));
    for (int i = 0; i < 200; i++) check_prediction(random_size(&random, 1, MIB), MALLOCX_ALIGN(alignment));
  }
}

CASE(impossible_requests_fail_and_leave_the_block) {
  COMPARE(nallocx(SIZE_MAX, 0), ==, 0);
  COMPARE(nallocx(1, 63), ==, 0);
  CHECK(!mallocx(SIZE_MAX, 0) && !mallocx(SIZE_MAX, MALLOCX_ZERO) && !mallocx(1, 63));
  FOR_EACH_TIER_SIZE(size) {
    void *block = must(mallocx(size, 0));
    size_t usable = sallocx(block, 0);
    fill(block, usable, 3);
    CHECK(!rallocx(block, SIZE_MAX, MALLOCX_ZERO) && !rallocx(block, size, 63));
    COMPARE(xallocx(block, SIZE_MAX, 0, MALLOCX_ZERO), ==, usable);
    CHECK(holds(block, usable, 3));
    dallocx(block, 0);
  }
}

CASE(rallocx_keeps_the_contents_aligns_and_zeroes_what_is_new) {
  FOR_EACH_ALIGNMENT(alignment) FOR_EACH_TIER_SIZE(size) {
    if (size > 3 * MIB) continue;
    int flags = MALLOCX_ALIGN(alignment);
    char *block = must(mallocx(size, 0));
    size_t usable = sallocx(block, 0);
    fill(block, usable, 4);
    /* The first step only aligns the block, and the second must keep it so. */
    CHECK(is_aligned(block = must(rallocx(block, usable, flags)), alignment));
    size_t aligned = sallocx(block, 0);
    soil(3 * aligned, flags);
    CHECK(is_aligned(block = must(rallocx(block, 3 * aligned, flags | MALLOCX_ZERO)), alignment));
    CHECK(holds(block, usable, 4));
    COMPARE(sallocx(block, 0), >=, 3 * aligned);
    CHECK(holds(block + aligned, sallocx(block, 0) - aligned, 0));
    CHECK(is_aligned(block = must(rallocx(block, size / 2 + 1, flags)), alignment));
    CHECK(keeps(block, usable, size / 2 + 1, 4));
    dallocx(block, 0);
  }
}

CASE(xallocx_never_moves_a_block) {
  FOR_EACH_TIER_SIZE(size) {
    char *block = must(mallocx(size, 0));
    size_t usable = sallocx(block, 0);
    fill(block, usable, 5);
    size_t grown = xallocx(block, 2 * usable, usable, MALLOCX_ZERO);
    COMPARE(grown, ==, sallocx(block, 0));
    CHECK(grown == usable || grown >= 2 * usable);
    CHECK(holds(block, usable, 5) && holds(block + usable, grown - usable, 0));
    COMPARE(xallocx(block, size, 0, 0), >=, size);
    CHECK(keeps(block, usable, size, 5));
    dallocx(block, 0);
  }
}

CASE(xallocx_shrinks_a_large_block_and_grows_it_back) {
  char *block = must(mallocx(4 * MIB, 0));
  memset(block, 6, 4 * MIB);
  size_t shrunk = xallocx(block, MIB, 0, 0);
  CHECK(shrunk >= MIB && shrunk < 2 * MIB);
  /* The extra bytes cannot be had, which is no reason to fail. */
  size_t grown = xallocx(block, 3 * MIB, SIZE_MAX - 3 * MIB, MALLOCX_ZERO);
  COMPARE(grown, >=, 3 * MIB);
  CHECK(block[shrunk - 1] == 6 && holds(block + shrunk, grown - shrunk, 0));
}

/* Runs with an allocator in front of hakmem that has malloc, but none of these names. */
CASE(names_that_the_first_allocator_lacks_use_its_heap) {
  volatile int *live = symbol("live_in_library"), before = *live;
  void *block = must(mallocx(100, MALLOCX_ZERO)), *aligned = must(mallocx(100, MALLOCX_ALIGN(256)));
  COMPARE(*live - before, ==, 2);
  CHECK(holds(block, 100, 0) && is_aligned(aligned, 256));
  COMPARE(nallocx(100, 0), ==, sallocx(block, 0));
  COMPARE(xallocx(block, 200, 0, 0), ==, 100);
  fill(block, 100, 8);
  CHECK(holds(block = must(rallocx(block, 5000, 0)), 100, 8));
  CHECK(holds(block = must(rallocx(block, 9000, MALLOCX_ALIGN(128))), 100, 8));
  free(block);
  dallocx(aligned, 0);
  sdallocx(must(malloc(10)), 10, 0);
  ((void (*)(void *, size_t))symbol("free_sized"))(must(malloc(10)), 10);
  COMPARE(*live, ==, before);
}
