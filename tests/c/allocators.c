/* Programs that are linked to another allocator, and mix its own calls with the standard ones. */
#include "support/test.h"

#include "support/mallocx.h"

WEAK void *mi_malloc(size_t), *mi_realloc(void *, size_t), *mi_expand(void *, size_t);
WEAK void *mi_reallocf(void *, size_t), *mi_rezalloc(void *, size_t), *mi_heap_new(void);
WEAK void *mi_heap_realloc_aligned(void *, void *, size_t, size_t);
WEAK void mi_free(void *), mi_free_size(void *, size_t);
WEAK size_t mi_usable_size(void *);
WEAK bool mi_heap_check_owned(void *, void *);
WEAK void *tc_malloc(size_t), *tc_realloc(void *, size_t);
WEAK void tc_free(void *), tc_free_sized(void *, size_t);
WEAK size_t tc_malloc_size(void *);

struct functions {
  void *(*allocate)(size_t), *(*resize)(void *, size_t);
  size_t (*usable_size)(void *);
  void (*release)(void *), (*release_sized)(void *, size_t);
};

static void release_sized(void *block, size_t size) { sdallocx(block, size, 0); }
static const struct functions standard = {malloc, realloc, malloc_usable_size, free, release_sized};

/* jemalloc's are those that a library opened with RTLD_DEEPBIND is bound to. */
static struct functions of_the_other(void) {
  if (mi_malloc) return (struct functions){mi_malloc, mi_realloc, mi_usable_size, mi_free, mi_free_size};
  if (tc_malloc) return (struct functions){tc_malloc, tc_realloc, tc_malloc_size, tc_free, tc_free_sized};
  void *jemalloc = must(dlopen("libjemalloc.so.2", RTLD_NOW | RTLD_NOLOAD));
  return (struct functions){.allocate = must(dlsym(jemalloc, "malloc"))};
}

static void pass_blocks(struct functions from, struct functions to) {
  FOR_EACH_TIER_SIZE(size) {
    void *block = must(from.allocate(size));
    size_t usable = to.usable_size(block);
    CHECK(usable >= size && usable <= 2 * size + 32);
    fill(block, usable, 2);
    CHECK(!to.resize(block, (size_t)1 << 58));
    CHECK(holds(block = must(to.resize(block, 2 * usable)), usable, 2));
    to.release(block);
    to.release_sized(must(from.allocate(size)), size);
  }
  /* Were the blocks not freed, each would have a new address. */
  enum { ROUNDS = 5000 };
  void *first = NULL;
  size_t returns = 0;
  for (int round = 0; round < ROUNDS; round++) {
    void *block = must(from.allocate(3000));
    if (round % 500 == 0) first = block; else returns += block == first;
    to.release(block);
  }
  COMPARE(returns, >, 0);
  to.release(NULL);
}

static void *pass_theirs(void *unused) {
  pass_blocks(of_the_other(), standard);
  return unused;
}

CASE(the_standard_functions_take_its_blocks) {
  void *from_main = must(of_the_other().allocate(100));
  run_threads(3, pass_theirs);
  join(start_thread((thread_body *)symbol("free"), from_main));
  /* mimalloc keeps no record of where it puts these. */
  void *vast = must(of_the_other().allocate(GIB + GIB / 2));
  errno = EDOM;
  free(vast);
  COMPARE(errno, ==, EDOM);
}

static void *pass_ours(void *unused) {
  pass_blocks(standard, of_the_other());
  pass_blocks(of_the_other(), of_the_other());
  return unused;
}

CASE(its_functions_take_the_blocks_of_malloc) {
  run_threads(3, pass_ours);
  of_the_other().release(must(strdup("from libc")));
  of_the_other().release(must(of_the_other().allocate(GIB + GIB / 2)));
  /* A library that is opened later finds the function as dlsym does. */
  ((void (*)(void *))symbol(mi_free ? "mi_free" : "tc_free"))(must(malloc(100)));
}

CASE(mimalloc_resizes_the_blocks_of_malloc_by_its_own_rules) {
  char *block = must(calloc(1, 100));
  size_t usable = malloc_usable_size(block);
  CHECK(mi_expand(block, usable) == block && !mi_expand(block, usable + 1));
  fill(block, 100, 3);
  mi_free(memset(must(mi_malloc(5000)), 1, 5000));
  block = must(mi_rezalloc(block, 5000));
  CHECK(holds(block, 100, 3) && holds(block + 100, 4900, 0));

  void *heap = must(mi_heap_new());
  block = must(mi_heap_realloc_aligned(heap, must(strdup("text")), 3000, 1024));
  CHECK(is_aligned(block, 1024) && !strcmp(block, "text"));
  CHECK(mi_heap_check_owned(heap, must(mi_heap_realloc_aligned(heap, must(malloc(1)), 512, 16))));

  /* mimalloc defines this one too, and hakmem does not. */
  CHECK(!strcmp(must(reallocarray(must(strdup("text")), 100, 100)), "text"));

  block = must(malloc(100));
  CHECK(!mi_reallocf(block, (size_t)1 << 58));
  CHECK(malloc(100) == block);
}

static unsigned arena_of(void *block) {
  unsigned arena;
  COMPARE(mallctl("arenas.lookup", &arena, &(size_t){sizeof arena}, &block, sizeof block), ==, 0);
  return arena;
}

static unsigned new_arena(void) {
  unsigned arena;
  COMPARE(mallctl("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0), ==, 0);
  return arena;
}

/* As RocksDB does for a cache that core dumps leave out. */
CASE(a_block_for_an_arena_comes_from_that_arena) {
  unsigned arena = new_arena();
  int flags = MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE;
  FOR_EACH_TIER_SIZE(size) {
    void *block = must(mallocx(size, flags | MALLOCX_ZERO));
    COMPARE(arena_of(block), ==, arena);
    COMPARE(sallocx(block, 0), ==, nallocx(size, flags));
    COMPARE(xallocx(block, size, 0, flags), ==, malloc_usable_size(block));
    CHECK(holds(block, size, 0));
    fill(block, size, 4);
    CHECK(holds(block = must(rallocx(block, 3 * size + 20, flags)), size, 4));
    COMPARE(arena_of(block), ==, arena);
    dallocx(block, flags);
    COMPARE(arena_of(block = must(rallocx(must(malloc(size)), 3 * size + 40, flags))), ==, arena);
    free(block);
  }
  /* No cache may still hold a block of the arena. */
  char command[40];
  snprintf(command, sizeof command, "arena.%u.destroy", arena);
  COMPARE(mallctl(command, NULL, NULL, NULL, 0), ==, 0);
  FOR_EACH_TIER_SIZE(size) COMPARE(arena_of(must(of_the_other().allocate(size))), !=, arena);
}

/* folly's test for jemalloc, which must fail. */
CASE(jemalloc_does_not_count_the_blocks_of_malloc) {
  volatile uint64_t *allocated;
  COMPARE(mallctl("thread.allocatedp", &allocated, &(size_t){sizeof allocated}, NULL, 0), ==, 0);
  uint64_t before = *allocated;
  free(must(malloc(1)));
  free(must(mallocx(100, 0)));
  COMPARE(*allocated, ==, before);
}

/* Arguments: the library, and its function that allocates. */
CASE(an_allocator_that_is_opened_later_gets_its_blocks_back) {
  void *library = must(dlopen(text_argument(0), RTLD_NOW));
  pass_blocks((struct functions){.allocate = must(dlsym(library, text_argument(1)))}, standard);
}

/* Argument: the kind of address. */
CASE(a_wild_free) {
  static _Alignas(16) char in_data[64];
  _Alignas(16) char on_stack[64];
  const char *kind = text_argument(0);
  void (*release)(void *) = free;
  void *address = strcmp(kind, "stack") == 0 ? on_stack : in_data;
  if (mi_malloc || tc_malloc) must(of_the_other().allocate(100));
  if (strcmp(kind, "mapping") == 0)
    address = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (strcmp(kind, "freed") == 0) {
    free(must(address = malloc(100)));
    if (mi_free || tc_free) release = of_the_other().release;
  }
  report("address", (uintptr_t)address);
  release(must(address));
}
