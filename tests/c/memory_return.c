/* Freed memory goes back to the kernel, but not so eagerly that a busy program pays for it. */
#include "support/api.h"
#include "support/mappings.h"

struct heap {
  void **blocks;
  size_t count;
};

/* Room for the pointers to `total` bytes in blocks of the sizes that `build` makes. */
static struct heap empty_heap(size_t total, size_t min) { return (struct heap){pointer_table(total / min + 1), 0}; }

static void build(struct heap *heap, size_t total, size_t min, size_t max) {
  uint64_t random = 1;
  heap->count = 0;
  for (size_t size, built = 0; built < total; built += size) {
    size = max <= TINY_MAX ? min + next_random(&random) % (max - min + 1) : random_size(&random, min, max);
    heap->blocks[heap->count++] = touched(size);
  }
}

/* Arguments: the bytes in all, the least and greatest size, and whether to shuffle the frees. */
CASE(build_free_and_idle) {
  struct heap heap = empty_heap(argument(0), argument(1) < 256 ? 256 : argument(1));
  long before = resident();
  build(&heap, argument(0), argument(1), argument(2));
  COMPARE(resident() - before, >=, argument(0) * 9 / 10);
  if (argument(3)) shuffle(heap.blocks, heap.count, 2);
  free_all(heap.blocks, heap.count);
  report("kept", (size_t)labs(resident() - before));
}

/* Arguments: the bytes in all, and the block size. Reports on the last three of eight rounds. */
CASE(build_and_drop_repeatedly) {
  struct heap heap = empty_heap(argument(0), argument(1));
  long faults = 0, regained = 0;
  for (int round = 0; round < 8; round++) {
    if (round <= 5) faults = page_faults(), regained = 0;
    long idle = resident();
    build(&heap, argument(0), argument(1), argument(1));
    regained += resident() - idle;
    free_all(heap.blocks, heap.count);
  }
  report("faults", (size_t)(page_faults() - faults));
  report("regained", (size_t)labs(regained));
}

CASE(trim_returns_every_free_page) {
  struct heap heap = empty_heap(48 * MIB, 256);
  long before = resident();
  build(&heap, 48 * MIB, 16, 2 * MIB);
  free_all(heap.blocks, heap.count);
  COMPARE(malloc_trim(0), ==, 1);
  COMPARE(resident() - before, <=, 2 * MIB);
  COMPARE(malloc_trim(0), ==, 0);
}

CASE(trim_returns_the_pages_between_scattered_survivors) {
  /* A survivor in every 60 KiB, so that no slab is empty. It holds one page, or two. */
  const size_t size = 240, every = 240, page = (size_t)getpagesize();
  struct heap heap = empty_heap(64 * MIB, size);
  long before = resident();
  build(&heap, 64 * MIB, size, size);
  for (size_t i = 0; i < heap.count; i++) i % every ? free(heap.blocks[i]) : fill(heap.blocks[i], size, 1);
  malloc_trim(0);
  COMPARE(resident() - before, <=, heap.count / every * 2 * page + 2 * MIB);
  COMPARE(malloc_trim(0), ==, 0);

  /* The slots in the returned pages must work as well as ever. */
  for (size_t i = 0; i < heap.count; i++)
    if (i % every) CHECK(holds(heap.blocks[i] = must(calloc(1, size)), size, 0));
  for (size_t i = 0; i < heap.count; i += every) CHECK(holds(heap.blocks[i], size, 1));
  free_all(heap.blocks, heap.count);
}

static pthread_barrier_t turn;

static void fill_the_cache(void) {
  for (size_t size = 64; size <= 32 * KIB; size *= 2)
    for (int round = 0; round < 20; round++) free_all(allocate_all(16, size), 16);
}

static void *fill_the_cache_before_and_after_a_sleep(void *unused) {
  for (;;) {
    fill_the_cache();
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
  }
  return unused;
}

CASE(trim_empties_the_cache_of_a_sleeping_thread) {
  pthread_barrier_init(&turn, NULL, 2);
  start_thread(fill_the_cache_before_and_after_a_sleep, NULL);
  for (int round = 0; round < 3; round++) {
    pthread_barrier_wait(&turn);
    hakmem_stats_t before = heap_stats();
    COMPARE(before.cached, >=, 64 * KIB);
    malloc_trim(0);
    COMPARE(heap_stats().cached, ==, 0);
    COMPARE(heap_stats().live, ==, before.live);
    pthread_barrier_wait(&turn);
  }
}

CASE(a_small_program_gets_no_huge_page) {
  struct heap heap = empty_heap(100 * KIB, 16);
  long before = resident();
  build(&heap, 100 * KIB, 16, 8 * KIB);
  COMPARE(resident_in_huge_pages(), ==, 0);
  COMPARE(resident() - before, <=, MIB);
  CHECK(!mapping_of(heap.blocks[0]).wants_huge_pages);
}

/* Reports the bytes in huge pages of a dense heap, and what is left of them once its newer half
 * and a few spots in its older half are freed. */
CASE(purge_part_of_a_dense_heap) {
  const size_t size = 1000, spot = 200 * KIB / size, spot_every = 4 * MIB / size;
  struct heap heap = empty_heap(256 * MIB, size);
  build(&heap, 256 * MIB, size, size);
  report("huge when built", (size_t)resident_in_huge_pages());
  for (size_t i = 0; i + spot < heap.count / 2; i += spot_every) free_all(heap.blocks + i, spot);
  free_all(heap.blocks + heap.count / 2, heap.count / 2);
  report("huge when purged", (size_t)resident_in_huge_pages());
  report("resident when purged", (size_t)resident());
}

static void *keep_a_little_after_much_work(void *seed) {
  struct heap heap = empty_heap(8 * MIB, 1024);
  for (int round = 0; round < 5; round++) {
    build(&heap, 8 * MIB, 16, 64 * KIB);
    shuffle(heap.blocks, heap.count, (uintptr_t)seed);
    free_all(heap.blocks, round < 4 ? heap.count : heap.count - 20);
  }
  pthread_barrier_wait(&turn);
  sleep_for_good();
}

CASE(threads_work_and_rest) {
  pthread_barrier_init(&turn, NULL, 4 + 1);
  for (size_t i = 0; i < 4; i++) start_thread(keep_a_little_after_much_work, (void *)i);
  pthread_barrier_wait(&turn);
  report("resident", (size_t)resident());
}
