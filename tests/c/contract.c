/* What the C functions promise, whatever the settings. */
#include "support/test.h"

typedef void plain_free(void *);
typedef void sized_free(void *, size_t);
typedef void aligned_sized_free(void *, size_t, size_t);

/* Too big to be an object, too big to round up, or just more than any machine has. */
static volatile const size_t impossible_sizes[] = {
    SIZE_MAX,    SIZE_MAX - 15,           SIZE_MAX - 4095, SIZE_MAX - 64 * KIB, SIZE_MAX - 2 * MIB,
    PTRDIFF_MAX, (size_t)PTRDIFF_MAX + 1, (size_t)1 << 58};

#define CHECK_REFUSED(call, error) \
  do {                             \
    errno = 0;                     \
    CHECK((call) == NULL);         \
    COMPARE(errno, ==, error);     \
  } while (0)

static void use_and_free(void *block, size_t size, size_t alignment) {
  CHECK(is_aligned(must(block), alignment));
  size_t usable = malloc_usable_size(block);
  COMPARE(usable, >=, size);
  fill(block, usable, 7);
  CHECK(holds(block, usable, 7));
  free(block);
}

static void *posix_aligned(size_t alignment, size_t size) {
  void *block = NULL;
  COMPARE(posix_memalign(&block, alignment, size), ==, 0);
  return block;
}

CASE(zero_sizes_give_unique_pointers) {
  void *blocks[] = {malloc(0),        malloc(0),       calloc(0, 8),         calloc(8, 0),
                    realloc(NULL, 0), memalign(64, 0), aligned_alloc(16, 0), posix_aligned(4096, 0)};
  for (size_t i = 0; i < LENGTH(blocks); i++) CHECK(is_aligned(must(blocks[i]), 16));
  check_disjoint(blocks, LENGTH(blocks), 1);
  free_all(blocks, LENGTH(blocks));
}

CASE(realloc_of_null_allocates) {
  FOR_EACH_TIER_SIZE(size) use_and_free(realloc(NULL, size), size, 16);
}

/* A block that was really freed comes back, sooner or later. */
static void check_frees(plain_free *release) {
  void *first[64];
  for (size_t i = 0; i < 100000; i++) {
    void *block = must(malloc(100));
    for (size_t seen = 0; seen < i && seen < LENGTH(first); seen++)
      if (first[seen] == block) return release(block);
    if (i < LENGTH(first)) first[i] = block;
    release(block);
  }
  fail(__FILE__, __LINE__, "a freed block to be reused");
}

static void free_by_realloc(void *block) { CHECK(realloc(block, 0) == NULL); }

CASE(realloc_to_zero_frees_and_returns_null) {
  FOR_EACH_TIER_SIZE(size) free_by_realloc(must(malloc(size)));
  check_frees(free_by_realloc);
}

CASE(impossible_sizes_give_enomem) {
  for (size_t i = 0; i < LENGTH(impossible_sizes); i++) {
    size_t size = impossible_sizes[i];
    CHECK_REFUSED(malloc(size), ENOMEM);
    CHECK_REFUSED(calloc(1, size), ENOMEM);
    CHECK_REFUSED(realloc(NULL, size), ENOMEM);
    CHECK_REFUSED(valloc(size), ENOMEM);
    CHECK_REFUSED(pvalloc(size), ENOMEM);
    for (size_t alignment = 16; alignment <= GIB; alignment <<= 2) {
      void *untouched = &untouched;
      CHECK_REFUSED(memalign(alignment, size), ENOMEM);
      CHECK_REFUSED(aligned_alloc(alignment, size), ENOMEM);
      COMPARE(posix_memalign(&untouched, alignment, size), ==, ENOMEM);
      CHECK(untouched == &untouched);
    }
  }
  use_and_free(malloc(100), 100, 16);
}

CASE(calloc_overflow_gives_enomem) {
  static volatile const size_t factors[][2] = {
      {(size_t)1 << 32, (size_t)1 << 32}, {SIZE_MAX / 2 + 2, 2}, {16, SIZE_MAX / 16 + 2}, {SIZE_MAX, SIZE_MAX}};
  for (size_t i = 0; i < LENGTH(factors); i++) CHECK_REFUSED(calloc(factors[i][0], factors[i][1]), ENOMEM);
}

CASE(failed_realloc_leaves_the_block_live_and_unchanged) {
  FOR_EACH_TIER_SIZE(size) {
    void *block = must(malloc(size));
    fill(block, size, 3);
    for (size_t i = 0; i < LENGTH(impossible_sizes); i++)
      CHECK_REFUSED(realloc(block, impossible_sizes[i]), ENOMEM);
    use_and_free(malloc(size), size, 16);
    CHECK(holds(block, size, 3));
    free(block);
  }
}

CASE(realloc_keeps_the_old_usable_size) {
  static const size_t sizes[] = {1, 17, 500, TINY_MAX, 1500, 100000, 300000, 33 * MIB};
  for (size_t from = 0; from < LENGTH(sizes); from++) {
    for (size_t to = 0; to < LENGTH(sizes); to++) {
      void *block = must(malloc(sizes[from]));
      size_t usable = malloc_usable_size(block), size = from == to ? usable + 1 : sizes[to];
      fill(block, usable, (uint32_t)(to + 1));
      block = must(realloc(block, size));
      CHECK(keeps(block, usable, size, (uint32_t)(to + 1)));
      CHECK(is_aligned(block, 16) && malloc_usable_size(block) >= size);
      free(block);
    }
  }
}

CASE(realloc_takes_over_aligned_blocks) {
  for (size_t alignment = 32; alignment <= 4 * MIB; alignment *= 2) {
    void *block = must(memalign(alignment, 300));
    fill(block, 300, 5);
    block = must(realloc(block, 5000));
    CHECK(holds(block, 300, 5));
    use_and_free(block, 5000, 16);
  }
}

CASE(calloc_clears_recycled_memory) {
  FOR_EACH_TIER_SIZE(size) {
    size_t count = size < 4 * KIB ? 300 : size < MIB ? 8 : 1;
    void **blocks = allocate_all(count, size);
    for (size_t i = 0; i < count; i++) fill(blocks[i], size, 9);
    free_all(blocks, count);
    for (size_t i = 0; i < count; i++) CHECK(holds(blocks[i] = must(calloc(size, 1)), size, 0));
    free_all(blocks, count);
  }
}

CASE(every_free_keeps_errno) {
  plain_free *old_free = symbol("cfree");
  sized_free *with_size = symbol("free_sized");
  aligned_sized_free *with_alignment = symbol("free_aligned_sized");
  FOR_EACH_TIER_SIZE(size) {
    void *blocks[] = {malloc(size), malloc(size), malloc(size), memalign(64, size), malloc(size)};
    *(volatile int *)&errno = EDOM;
    free(must(blocks[0]));
    old_free(must(blocks[1]));
    with_size(must(blocks[2]), size);
    with_alignment(must(blocks[3]), 64, size);
    free_by_realloc(must(blocks[4]));
    COMPARE(errno, ==, EDOM);
  }
}

EARLY(null_is_fine_even_as_the_first_call) {
  errno = EDOM;
  free(NULL);
  COMPARE(errno, ==, EDOM);
  COMPARE(malloc_usable_size(NULL), ==, 0);
}

CASE(null_is_fine_even_as_the_first_call) {
  ((plain_free *)symbol("cfree"))(NULL);
  ((sized_free *)symbol("free_sized"))(NULL, 8);
  ((aligned_sized_free *)symbol("free_aligned_sized"))(NULL, 64, 64);
  use_and_free(malloc(1), 1, 16);
}

CASE(every_size_is_aligned_to_16) {
  for (size_t size = 0; size < 2 * MIB; size += size < 1100 ? 1 : size / 9) {
    void *neighbour = must(calloc(1, size));
    use_and_free(malloc(size), size, 16);
    CHECK(is_aligned(neighbour, 16));
    free(neighbour);
  }
}

CASE(any_power_of_two_up_to_1_gib_is_an_alignment) {
  for (size_t alignment = sizeof(void *); alignment <= GIB; alignment *= 2) {
    const size_t sizes[] = {1, 100, 3000, alignment < MIB ? alignment + 1 : 300 * KIB};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
      void *blocks[] = {posix_aligned(alignment, sizes[i]), aligned_alloc(alignment, sizes[i]),
                        memalign(alignment, sizes[i])};
      check_disjoint(blocks, LENGTH(blocks), sizes[i]);
      for (size_t j = 0; j < LENGTH(blocks); j++) use_and_free(blocks[j], sizes[i], alignment < 16 ? 16 : alignment);
    }
  }
  use_and_free(memalign(64 * MIB, 33 * MIB), 33 * MIB, 64 * MIB);
  for (size_t alignment = 1; alignment < 16; alignment *= 2) use_and_free(aligned_alloc(alignment, 1), 1, 16);
}

CASE(posix_memalign_refuses_a_bad_alignment_and_leaves_its_output) {
  static const size_t alignments[] = {0, 1, 2, 4, 12, 24, 4097, 3 * MIB, SIZE_MAX};
  for (size_t i = 0; i < LENGTH(alignments); i++) {
    void *untouched = &untouched;
    COMPARE(posix_memalign(&untouched, alignments[i], 64), ==, EINVAL);
    CHECK(untouched == &untouched);
  }
}

CASE(aligned_alloc_refuses_a_bad_alignment) {
  static volatile const size_t alignments[] = {0, 3, 24, 4097, SIZE_MAX};
  for (size_t i = 0; i < LENGTH(alignments); i++) CHECK_REFUSED(aligned_alloc(alignments[i], 64), EINVAL);
}

CASE(memalign_rounds_a_bad_alignment_up) {
  static volatile const size_t rounded[][2] = {{0, 16}, {3, 16}, {24, 32}, {100, 128}, {4097, 8192}, {3 * MIB, 4 * MIB}};
  for (size_t i = 0; i < LENGTH(rounded); i++) {
    void *blocks[8];
    for (size_t j = 0; j < LENGTH(blocks); j++) blocks[j] = memalign(rounded[i][0], 40);
    for (size_t j = 0; j < LENGTH(blocks); j++) use_and_free(blocks[j], 40, rounded[i][1]);
  }
  /* No power of two lies above this one. */
  CHECK_REFUSED(memalign(impossible_sizes[0], 40), EINVAL);
}

CASE(valloc_and_pvalloc_give_pages) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  FOR_EACH_TIER_SIZE(size) {
    use_and_free(valloc(size), size, page);
    use_and_free(pvalloc(size), (size + page - 1) / page * page, page);
  }
}

static void free_with_wrong_size(void *block) { ((sized_free *)symbol("free_sized"))(block, 5 * MIB); }

static void free_with_wrong_alignment(void *block) {
  ((aligned_sized_free *)symbol("free_aligned_sized"))(block, 4096, 1);
}

CASE(sized_frees_ignore_the_size) {
  FOR_EACH_TIER_SIZE(size) {
    free_with_wrong_size(must(malloc(size)));
    free_with_wrong_alignment(must(malloc(size)));
    use_and_free(malloc(1), 1, 16);
    use_and_free(malloc(5 * MIB), 5 * MIB, 16);
  }
  check_frees(free_with_wrong_size);
  check_frees(free_with_wrong_alignment);
  check_frees(symbol("cfree"));
}

#define ALIAS(name) ((__typeof__(name) *)symbol("__libc_" #name))

CASE(libc_aliases_share_the_heap) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  use_and_free(ALIAS(malloc)(100), 100, 16);
  use_and_free(ALIAS(calloc)(10, 10), 100, 16);
  use_and_free(ALIAS(realloc)(malloc(10), 5000), 5000, 16);
  use_and_free(ALIAS(memalign)(256, 100), 100, 256);
  use_and_free(ALIAS(valloc)(100), 100, page);
  use_and_free(ALIAS(pvalloc)(100), page, page);
  check_frees(ALIAS(free));
}

CASE(libc_functions_that_allocate_share_the_heap) {
  use_and_free(strdup("seven.."), 8, 16);
  use_and_free(reallocarray(malloc(8), 100, 50), 5000, 16);
  CHECK_REFUSED(reallocarray(NULL, impossible_sizes[0], 2), ENOMEM);
}

CASE(mallopt_accepts_common_tuning) {
  COMPARE(mallopt(M_ARENA_MAX, 2), ==, 1);
  COMPARE(mallopt(M_MMAP_THRESHOLD, 128 * KIB), ==, 1);
  COMPARE(mallopt(M_TRIM_THRESHOLD, -1), ==, 1);
  use_and_free(malloc(MIB), MIB, 16);
}
