/* Private heaps, used rightly. */
#include "support/api.h"
#include "support/test.h"
#include <stdatomic.h>

static hakmem_heap_t *new_heap(size_t limit) { return must(hakmem_heap_new(limit)); }

static void *filled(hakmem_heap_t *heap, size_t size, uint32_t seed) {
  void *block = must(hakmem_heap_malloc(heap, size));
  fill(block, size, seed);
  return block;
}

static void *written(hakmem_heap_t *heap, size_t size) {
  return memset(must(hakmem_heap_malloc(heap, size)), 1, size);
}

CASE(blocks_of_every_tier_keep_the_contract) {
  hakmem_heap_t *heap = new_heap(0);
  for (int round = 0; round < 3; round++) {
    FOR_EACH_TIER_SIZE(size) {
      size_t before = hakmem_heap_used(heap);
      void *block = filled(heap, size, 1);
      CHECK(is_aligned(block, 16) && malloc_usable_size(block) >= size);
      COMPARE(hakmem_heap_used(heap) - before, >=, malloc_usable_size(block));
      free(block);
      COMPARE(hakmem_heap_used(heap), ==, before);
      block = must(hakmem_heap_calloc(heap, 1, size));
      CHECK(holds(block, size, 0));
      fill(block, size, 2);
      for (size_t alignment = 1; alignment <= 4 * MIB; alignment *= 8)
        CHECK(is_aligned(must(hakmem_heap_aligned_alloc(heap, alignment, size)), alignment));
    }
    hakmem_heap_reset(heap);
    COMPARE(hakmem_heap_used(heap), ==, 0);
  }
  CHECK(must(hakmem_heap_malloc(heap, 0)) != must(hakmem_heap_malloc(heap, 0)));
  CHECK(!hakmem_heap_malloc(heap, SIZE_MAX) && errno == ENOMEM);
  CHECK(!hakmem_heap_aligned_alloc(heap, 48, 1) && errno == EINVAL);
  CHECK(!hakmem_heap_calloc(heap, SIZE_MAX / 2 + 2, 2) && errno == ENOMEM);
  hakmem_heap_destroy(heap);
  hakmem_heap_destroy(NULL);
}

CASE(realloc_stays_in_the_heap) {
  hakmem_heap_t *heap = new_heap(0);
  FOR_EACH_TIER_SIZE(from) {
    FOR_EACH_TIER_SIZE(to) {
      void *block = must(realloc(filled(heap, from, 3), to));
      CHECK(keeps(block, from, from < to ? from : to, 3));
      COMPARE(hakmem_heap_used(heap), >=, to);
      free(block);
      COMPARE(hakmem_heap_used(heap), ==, 0);
    }
  }
}

CASE(the_limit_is_reached_and_never_passed) {
  static const size_t sizes[] = {8, 100, 1000, 5000, 100 * KIB, MIB, 20 * MIB};
  for (size_t i = 0; i < LENGTH(sizes); i++) {
    size_t size = sizes[i], limit = size < MIB ? 300 * size : 5 * size, slot;
    hakmem_heap_t *heap = new_heap(limit);
    void *last = must(hakmem_heap_malloc(heap, size));
    slot = hakmem_heap_used(heap);
    for (void *block; (block = hakmem_heap_malloc(heap, size));) last = block;
    COMPARE(errno, ==, ENOMEM);
    COMPARE(hakmem_heap_used(heap), ==, limit / slot * slot);
    fill(last, size, 4);
    CHECK(!realloc(last, 3 * slot) && errno == ENOMEM && holds(last, size, 4));
    for (int turn = 0; turn < 100; turn++) {
      free(last);
      last = must(hakmem_heap_malloc(heap, size));
    }
    CHECK(!hakmem_heap_malloc(heap, size));
    hakmem_heap_reset(heap);
    /* Only the difference counts, although both blocks exist for a moment. */
    must(realloc(must(hakmem_heap_malloc(heap, limit / 2)), limit * 7 / 10));
    COMPARE(hakmem_heap_used(heap), <=, limit);
    hakmem_heap_destroy(heap);
  }
}

static void *fill_and_empty(void *heap) {
  void *blocks[64];
  size_t count = 0;
  while (count < LENGTH(blocks) && (blocks[count] = hakmem_heap_malloc(heap, 1000))) count++;
  for (size_t i = 0; i < count; i++) free(blocks[i]);
  return (void *)count;
}

CASE(blocks_that_another_thread_has_cached_do_not_count_against_the_limit) {
  hakmem_heap_t *heap = new_heap(40 * KIB);
  void *count = fill_and_empty(heap);
  COMPARE((size_t)count, >=, 38);
  for (int turn = 0; turn < 40; turn++) {
    CHECK(join(start_thread(fill_and_empty, heap)) == count && fill_and_empty(heap) == count);
    COMPARE(hakmem_heap_used(heap), ==, 0);
  }
}

/* Threads take turns at allocating from each heap, and free and compact without taking turns. */
enum { TENANTS = 12, PLACES = 400 };
static struct tenant {
  pthread_rwlock_t life;
  pthread_mutex_t turn;
  hakmem_heap_t *heap;
  _Atomic(size_t *) places[PLACES];
} tenants[TENANTS];

static void check_block(size_t *block) {
  CHECK(malloc_usable_size(block) >= block[0] + 16 && holds(block + 2, block[0], block[1]));
}

static void share_a_step(uint64_t *random) {
  uint64_t dice = next_random(random);
  struct tenant *tenant = &tenants[dice % 3 ? dice / 3 % 2 : dice / 3 % TENANTS];
  if (next_random(random) % 4000 == 0) {
    pthread_rwlock_wrlock(&tenant->life);
    hakmem_heap_destroy(tenant->heap);
    tenant->heap = new_heap(GIB);
    memset(tenant->places, 0, sizeof tenant->places);
    pthread_rwlock_unlock(&tenant->life);
  }
  pthread_rwlock_rdlock(&tenant->life);
  size_t *block = NULL, size = random_size(random, 1, dice % 499 ? 3000 : 40 * MIB);
  if (!pthread_mutex_trylock(&tenant->turn)) {
    block = dice % 7 ? hakmem_heap_malloc(tenant->heap, size + 16)
                     : realloc(must(hakmem_heap_malloc(tenant->heap, size / 2)), size + 16);
    pthread_mutex_unlock(&tenant->turn);
    block[0] = size, block[1] = dice >> 40;
    fill(block + 2, size, block[1]);
    if (dice % 11 == 0) block = hakmem_compact(block);
  }
  if ((block = atomic_exchange(&tenant->places[next_random(random) % PLACES], block))) {
    check_block(block);
    free(block);
  }
  pthread_rwlock_unlock(&tenant->life);
}

static void *share(void *index) {
  uint64_t random = (size_t)index + 1;
  for (int step = 0; step < 40000; step++) {
    share_a_step(&random);
    if (!index && step % 500 == 0) hakmem_trim();
  }
  return NULL;
}

CASE(threads_share_heaps_while_one_trims) {
  for (struct tenant *it = tenants; it < tenants + TENANTS; it++) it->heap = new_heap(0);
  run_threads(4, share);
  for (struct tenant *it = tenants; it < tenants + TENANTS; it++) {
    for (size_t place = 0; place < PLACES; place++) {
      if (it->places[place]) check_block(it->places[place]);
      free(it->places[place]);
    }
    COMPARE(hakmem_heap_used(it->heap), ==, 0);
  }
}

static hakmem_heap_t *inherited;
static _Atomic(void *) passed[64];

static void *serve_requests(void *seed) {
  for (uint64_t random = (size_t)seed;;) {
    hakmem_heap_t *heap = new_heap(0);
    for (int i = 0; i < 30; i++) must(hakmem_heap_malloc(heap, random_size(&random, 1, MIB)));
    hakmem_heap_destroy(heap);
  }
}

/* It works under the lock that the child needs for the inherited heap. */
static void *free_what_is_passed(void *unused) {
  for (size_t i = 0;; i++) free(atomic_exchange(&passed[i % LENGTH(passed)], NULL)), hakmem_heap_used(inherited);
  return unused;
}

static void use_heaps_in_child(void) {
  void **blocks = pointer_table(3000);
  hakmem_heap_t *heap = new_heap(0);
  for (size_t i = 0; i < 3000; i++) blocks[i] = written(i % 2 ? heap : inherited, 200);
  check_disjoint(blocks, 3000, 200);
  free_all(blocks, 1500);
  hakmem_trim();
  hakmem_heap_reset(inherited);
  COMPARE(hakmem_heap_used(inherited), ==, 0);
  hakmem_heap_destroy(heap);
}

CASE(heaps_work_in_the_child_of_a_busy_process) {
  inherited = new_heap(0);
  written(inherited, 200);
  start_thread(serve_requests, (void *)1);
  start_thread(free_what_is_passed, NULL);
  for (int turn = 0; turn < 60; turn++) {
    for (size_t i = 0; i < 3000; i++) free(atomic_exchange(&passed[i % 64], written(inherited, 200)));
    run_in_child(use_heaps_in_child);
  }
}

static void check_json_has(const char *format, size_t figure) {
  static char json[1 << 16], expected[64];
  hakmem_stats_json(json, sizeof json);
  snprintf(expected, sizeof expected, format, figure);
  CHECK(strstr(json, expected));
}

CASE(the_statistics_include_heaps) {
  hakmem_heap_t *heap = new_heap(0);
  size_t before = heap_stats().live;
  for (int i = 0; i < 1000; i++) i % 3 ? (void)written(heap, i) : free(written(heap, i));
  FOR_EACH_TIER_SIZE(size) must(hakmem_heap_malloc(heap, size));
  size_t used = hakmem_heap_used(heap);
  COMPARE(heap_stats().live - before, ==, used);
  check_json_has("\"heaps\":{\"count\":1,\"live\":%zu}", used);
  hakmem_heap_reset(heap);
  COMPARE(heap_stats().live, ==, before);
  COMPARE(heap_stats().peak, >=, used - 128 * KIB);
  check_json_has("\"heaps\":{\"count\":0,\"live\":%zu}", 0);
}

static pthread_barrier_t filled_up;

/* Leaves a front full of blocks on different pages, spare slabs, and one live block in 2,000. */
static void *leave_holes(void *sleeps) {
  enum { COUNT = 60000 };
  void **blocks = pointer_table(COUNT);
  hakmem_heap_t *heap = new_heap(0);
  uint64_t random = 1;
  for (size_t i = 0; i < COUNT; i++) blocks[i] = written(heap, 16 + next_random(&random) % 1000);
  shuffle(blocks, COUNT, 1);
  free_all(blocks, COUNT - COUNT / 2000);
  munmap(blocks, COUNT * sizeof *blocks);
  if (sleeps) pthread_barrier_wait(&filled_up), sleep_for_good();
  return NULL;
}

static void leave_holes_in_threads(size_t sleepers) {
  pthread_barrier_init(&filled_up, NULL, 2);
  for (size_t i = 0; i < sleepers; i++)
    start_thread(leave_holes, &filled_up), pthread_barrier_wait(&filled_up);
  join(start_thread(leave_holes, NULL));
  leave_holes(NULL);
}

CASE(a_trim_reaches_holes_fronts_and_spare_slabs) {
  long before = resident();
  leave_holes_in_threads(2);
  usleep(10000);
  hakmem_trim();
  COMPARE(heap_stats().cached, <=, 64 * KIB);
  COMPARE(resident() - before, <=, 3 * MIB);
}

/* With HAKMEM_PURGE set to a short time. */
CASE(a_quiet_process_gives_back_what_its_heaps_do_not_use) {
  long before = resident();
  leave_holes_in_threads(2);
  for (int turn = 0; turn < 5000 && resident() - before > (long)(6 * MIB); turn++)
    free(must(malloc(8))), usleep(1000);
  COMPARE(resident() - before, <=, 6 * MIB);
}

CASE(a_destroyed_heap_goes_back_to_the_kernel) {
  long before = resident();
  hakmem_heap_t *heap = new_heap(0);
  for (size_t i = 0; i < 500000; i++) written(heap, 16 + i % 1000);
  hakmem_heap_destroy(heap);
  COMPARE(resident() - before, <=, 80 * MIB);
}

CASE(a_small_heap_costs_a_page_for_each_size) {
  long before = resident();
  for (int i = 0; i < 10000; i++) {
    hakmem_heap_t *heap = new_heap(0);
    written(heap, 24), written(heap, 24), written(heap, 100), written(heap, 300);
  }
  COMPARE((resident() - before) / 10000, <=, 3 * sysconf(_SC_PAGESIZE) + 2 * KIB);
}

CASE(a_steady_stream_of_requests_takes_no_page_faults) {
  long faults = 0;
  for (int request = 0; request < 2000; request++) {
    if (request == 1000) faults = page_faults();
    hakmem_heap_t *heap = new_heap(0);
    for (size_t i = 0; i < 300; i++) written(heap, i * i % 3000);
    hakmem_heap_destroy(heap);
  }
  COMPARE(page_faults() - faults, <=, 20);
}
