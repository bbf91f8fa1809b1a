/* The heap's figures, checked against what the program did and what the kernel says. */
#include "support/api.h"
#include "support/test.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* mallinfo */

enum { MAX_BINS = 512 };

static hakmem_stats_t consistent_stats(void) {
  hakmem_stats_t stats = heap_stats();
  COMPARE(stats.live + stats.cached + stats.dirty, <=, stats.resident);
  COMPARE(stats.resident, <=, stats.mapped);
  COMPARE(stats.live, <=, stats.peak);
  return stats;
}

static size_t slot_of(void *block, size_t size) { return malloc_usable_size(block) + (size <= TINY_MAX); }

CASE(live_bytes_follow_every_tier) {
  size_t before = consistent_stats().live;
  FOR_EACH_TIER_SIZE(size) {
    size_t count = size < 4 * KIB ? 5000 : 5;
    void **blocks = allocate_all(count, size);
    COMPARE(consistent_stats().live - before, ==, count * slot_of(blocks[0], size));
    free_all(blocks, count);
    COMPARE(consistent_stats().live, ==, before);
  }
}

CASE(live_bytes_follow_realloc) {
  size_t before = consistent_stats().live;
  void *block = NULL;
  for (int step = -26; step <= 26; step++) {
    size_t size = (size_t)3 << (26 - abs(step));
    block = must(realloc(block, size));
    COMPARE(consistent_stats().live - before, ==, slot_of(block, size));
  }
  free(block);
  COMPARE(consistent_stats().live, ==, before);
}

enum { WORKERS = 3, SHARE = 4000 };
static void **shared;
static pthread_barrier_t turn;

static void *free_a_share_when_told(void *index) {
  pthread_barrier_wait(&turn);
  free_all(shared + (uintptr_t)index * SHARE, SHARE);
  pthread_barrier_wait(&turn);
  pthread_barrier_wait(&turn);
  return NULL;
}

CASE(live_bytes_are_right_after_cross_thread_frees) {
  pthread_t workers[WORKERS];
  uint64_t random = 1;
  shared = pointer_table(WORKERS * SHARE);
  pthread_barrier_init(&turn, NULL, WORKERS + 1);
  for (size_t i = 0; i < WORKERS; i++) workers[i] = start_thread(free_a_share_when_told, (void *)i);

  size_t before = consistent_stats().live, held = 0;
  for (size_t i = 0; i < WORKERS * SHARE; i++) {
    size_t size = random_size(&random, 1, i % 100 ? 8 * KIB : 64 * MIB);
    held += slot_of(shared[i] = must(malloc(size)), size);
  }
  COMPARE(consistent_stats().live - before, ==, held);
  pthread_barrier_wait(&turn);
  pthread_barrier_wait(&turn);
  COMPARE(consistent_stats().live, ==, before);
  COMPARE(consistent_stats().cached, >, 0);
  pthread_barrier_wait(&turn);
  for (size_t i = 0; i < WORKERS; i++) join(workers[i]);
  COMPARE(consistent_stats().live, ==, before);
}

CASE(figures_can_be_read_while_threads_allocate) {
  static char json[64 * KIB];
  churn_in_background(3);
  for (int i = 0; i < 2000; i++) {
    /* Three threads hold under 10 MiB each. A count that wrapped below zero would be far more. */
    hakmem_stats_t stats = heap_stats();
    CHECK(stats.live < GIB && stats.cached < GIB && stats.dirty < GIB);
    COMPARE(hakmem_stats_json(json, sizeof json), <, sizeof json);
  }
}

CASE(the_peak_remembers_the_most_that_was_held) {
  const size_t count = 64 * MIB / (4 * KIB);
  free_all(allocate_all(count, 4 * KIB), count);
  hakmem_trim();
  free_all(allocate_all(count / 2, 4 * KIB), count / 2);
  COMPARE(consistent_stats().peak, >=, 64 * MIB);
  COMPARE(consistent_stats().peak, <=, 68 * MIB);
}

CASE(resident_and_mapped_bytes_agree_with_the_kernel) {
  const size_t count = 48 * KIB;
  void **blocks = pointer_table(count);
  long resident_before = resident(), mapped_before = (long)(status_field("VmSize:") * KIB);
  hakmem_stats_t before = consistent_stats();
  for (size_t i = 0; i < count; i++) blocks[i] = touched(i % 4096 ? 1000 : MIB);
  hakmem_stats_t after = consistent_stats();
  COMPARE(after.resident, >=, resident() - resident_before);
  COMPARE(after.resident, <=, resident() - resident_before + 16 * MIB);
  long mapped = (long)(status_field("VmSize:") * KIB) - mapped_before;
  COMPARE(labs((long)(after.mapped - before.mapped) - mapped), <=, 256 * KIB);
  free_all(blocks, count);
  hakmem_trim();
  COMPARE(consistent_stats().resident, <=, 8 * MIB);
}

/* For HAKMEM_PURGE=never. */
CASE(trim_turns_cached_and_dirty_bytes_to_zero) {
  void *large = touched(8 * MIB);
  free_all(allocate_all(100, 64), 100);
  free(large);
  hakmem_stats_t before = consistent_stats();
  COMPARE(before.cached, >=, 64);
  COMPARE(before.dirty, >=, 8 * MIB);
  COMPARE(hakmem_trim(), >=, before.dirty);
  COMPARE(consistent_stats().cached, ==, 0);
  COMPARE(consistent_stats().dirty, ==, 0);
  COMPARE(hakmem_trim(), ==, 0);
}

CASE(bins_add_up_to_the_totals) {
  static hakmem_bin_stats_t before[MAX_BINS], after[MAX_BINS];
  size_t bins = hakmem_get_bin_stats(before, MAX_BINS), live = 0, cached = 0;
  void **blocks = allocate_all(1000, 200);
  size_t slot = slot_of(blocks[0], 200), grown = 0;
  free_all(blocks, 10);
  COMPARE(hakmem_get_bin_stats(after, MAX_BINS), ==, bins);
  for (size_t i = 0; i < bins; i++) {
    CHECK(after[i].alignment >= 16 && after[i].size % after[i].alignment == 0);
    live += after[i].live * after[i].size;
    cached += after[i].cached * after[i].size;
    if (after[i].live == before[i].live) continue;
    COMPARE(after[i].size, ==, slot);
    COMPARE(after[i].cached, >=, 1);
    grown += after[i].live - before[i].live;
  }
  COMPARE(grown, ==, 990);
  COMPARE(live, ==, heap_stats().live);
  COMPARE(cached, ==, heap_stats().cached);
}

CASE(bin_stats_stay_within_the_capacity) {
  hakmem_bin_stats_t bins[3] = {0};
  size_t count = hakmem_get_bin_stats(NULL, 0);
  CHECK(count > LENGTH(bins) && count <= MAX_BINS);
  COMPARE(hakmem_get_bin_stats(bins, 2), ==, count);
  CHECK(bins[1].size > 0 && bins[2].size == 0);
}

CASE(json_is_cut_short_like_snprintf) {
  static char whole[64 * KIB], part[sizeof whole];
  size_t length = hakmem_stats_json(NULL, 0);
  COMPARE(hakmem_stats_json(whole, sizeof whole), ==, length);
  COMPARE(strlen(whole), ==, length);
  const size_t sizes[] = {1, 10, length, length + 1};
  for (size_t i = 0; i < LENGTH(sizes); i++) {
    memset(part, '#', sizeof part);
    COMPARE(hakmem_stats_json(part, sizes[i]), ==, length);
    CHECK(memcmp(part, whole, sizes[i] - 1) == 0 && part[sizes[i] - 1] == '\0' && part[sizes[i]] == '#');
  }
}

CASE(mallinfo_tells_the_truth) {
  struct mallinfo2 before = mallinfo2();
  void **small = allocate_all(10000, 500);
  void *huge = must(malloc(40 * MIB));
  struct mallinfo2 after = mallinfo2();
  /* As in glibc, blocks with a mapping of their own count in hblks and hblkhd alone. */
  COMPARE(after.uordblks - before.uordblks, ==, 10000 * slot_of(small[0], 500));
  COMPARE(after.hblks - before.hblks, ==, 1);
  COMPARE(after.hblkhd - before.hblkhd, ==, malloc_usable_size(huge));
  COMPARE(after.uordblks + after.fordblks, <=, after.arena);
  COMPARE(after.usmblks + (size_t)mallinfo().usmblks, ==, 0);
  COMPARE(mallinfo().uordblks, ==, after.uordblks);
  free_all(small, 10000);
  free(huge);
  COMPARE(mallinfo2().uordblks, ==, before.uordblks);
  COMPARE(mallinfo2().hblkhd, ==, before.hblkhd);
}

/* Builds a heap, and reports its figures for the harness to compare with another view of them. */
static void report_a_heap(void) {
  free_all(allocate_all(3000, 700), 1000);
  allocate_all(3, MIB);
  hakmem_stats_t stats = consistent_stats();
  report("live", stats.live);
  report("cached", stats.cached);
  report("dirty", stats.dirty);
  report("resident", stats.resident);
  report("mapped", stats.mapped);
  report("peak", stats.peak);
}

CASE(heap_at_exit) { report_a_heap(); }

/* stderr has no buffer, so writing to it leaves the heap as it was. */
CASE(heap_as_json) {
  static char json[64 * KIB];
  report_a_heap();
  COMPARE(hakmem_stats_json(json, sizeof json), <, sizeof json);
  fputs(json, stderr);
}

CASE(heap_by_malloc_stats) {
  report_a_heap();
  malloc_stats();
}

CASE(heap_by_malloc_info) {
  report_a_heap();
  CHECK(malloc_info(1, stderr) != 0);
  COMPARE(malloc_info(0, stderr), ==, 0);
}

CASE(malloc_info_may_write_to_a_stream_that_allocates) {
  char *text;
  size_t length;
  FILE *stream = must(open_memstream(&text, &length));
  for (int i = 0; i < 100; i++) COMPARE(malloc_info(0, stream), ==, 0);
  fclose(stream);
  CHECK(strstr(text, "</malloc>"));
}

CASE(version) { fputs(hakmem_version(), stdout); }
