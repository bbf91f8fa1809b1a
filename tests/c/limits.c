/* Resource limits, locked memory, core dumps and the number of mappings. */
#include "support/api.h"
#include "support/mappings.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static void set_limit(int resource, size_t bytes) {
  CHECK(setrlimit(resource, &(struct rlimit){bytes, bytes}) == 0);
}

/* Allocates until refused, frees it all, and returns the bytes that it got. */
static size_t exhaust(size_t size) {
  void **newest = NULL, **block;
  size_t total = 0;
  for (errno = 0; (block = malloc(size)); newest = block, total += size) *block = newest;
  COMPARE(errno, ==, ENOMEM);
  for (; newest; newest = block) {
    block = *newest;
    free(newest);
  }
  return total;
}

/* Arguments: AS or DATA, the limit, then sizes up to a 0. Reports the bytes got for each size. */
static void limit_memory(void) {
  set_limit(strcmp(text_argument(0), "AS") == 0 ? RLIMIT_AS : RLIMIT_DATA, argument(1));
}

static void exhaust_each_size(void) {
  for (int i = 2; argument(i); i++) report(text_argument(i), exhaust(argument(i)));
}

EARLY(limited_from_the_start) { limit_memory(); }

CASE(limited_from_the_start) { exhaust_each_size(); }

CASE(limited_while_running) {
  /* The heap has been larger than the limit that is coming. */
  const size_t count = 2 * argument(1) / (100 * KIB);
  free_all(allocate_all(count, 100 * KIB), count);
  limit_memory();
  exhaust_each_size();
}

CASE(big_blocks_with_holes_need_few_mappings) {
  /* Only huge blocks may have a mapping each. The kernel's default limit is 65530. */
  static const struct {
    size_t size, count, allowed;
  } trials[] = {{200 * KIB, 8000, 1000}, {MIB, 8000, 1000}, {5 * MIB, 4000, 1000}, {33 * MIB, 2000, 3000}};
  for (size_t trial = 0; trial < LENGTH(trials); trial++) {
    const struct mapping *mappings;
    void **blocks = allocate_all(trials[trial].count, trials[trial].size);
    for (size_t i = 0; i < trials[trial].count; i += 2) free(blocks[i]);
    COMPARE(read_mappings(&mappings), <=, trials[trial].allowed);
    malloc_trim(0);
    COMPARE(read_mappings(&mappings), <=, trials[trial].allowed);
    for (size_t i = 1; i < trials[trial].count; i += 2) free(blocks[i]);
  }
}

/* MADV_DONTNEED fails on locked pages, and leaves their contents. */
CASE(calloc_clears_memory_that_was_locked) {
  static const size_t sizes[] = {500, 20 * KIB, 300 * KIB, MIB};
  for (size_t i = 0; i < LENGTH(sizes); i++) {
    size_t size = sizes[i], count = 2 * MIB / size;
    void **blocks = allocate_all(count, size);
    for (size_t j = 0; j < count; j++) CHECK(mlock(memset(blocks[j], 0xEE, size), size) == 0);
    free_all(blocks, count);
    malloc_trim(0);
    for (size_t j = 0; j < count; j++) CHECK(holds(blocks[j] = must(calloc(1, size)), size, 0));
    CHECK(munlockall() == 0);
  }
}

CASE(mlockall_succeeds_under_an_8_mib_limit) {
  /* Root could otherwise lock any amount. */
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
  CHECK(syscall(SYS_capset, &header, none) == 0);
  set_limit(RLIMIT_MEMLOCK, 8 * MIB);
  void *blocks[] = {touched(24), touched(500), touched(4000)};
  CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
  free_all(blocks, LENGTH(blocks));
  free(memset(must(malloc(300 * KIB)), 0xEE, 300 * KIB));
  malloc_trim(0);
  CHECK(holds(must(calloc(1, 300 * KIB)), 300 * KIB, 0));
}

static size_t bytes_in_a_core_dump(void) {
  const struct mapping *mappings;
  size_t total = 0;
  for (size_t i = 0, count = read_mappings(&mappings); i < count; i++)
    if (mappings[i].is_dumped) total += mappings[i].end - mappings[i].start;
  return total;
}

CASE(a_core_dump_has_no_large_unused_range) {
  size_t held = 0;
  FOR_EACH_TIER_SIZE(size) {
    CHECK(mapping_of(must(malloc(size))).is_dumped);
    held += size;
    COMPARE(bytes_in_a_core_dump(), <=, held + held / 4 + 16 * MIB);
  }
}

CASE(a_core_dump_shrinks_with_the_heap) {
  void **blocks = allocate_all(1024, MIB);
  free_all(blocks, 1024);
  malloc_trim(0);
  COMPARE(bytes_in_a_core_dump(), <=, 128 * MIB);
  for (size_t i = 0; i < 8; i++) CHECK(mapping_of(must(malloc(30 * MIB))).is_dumped);
}

CASE(a_shrinking_realloc_needs_no_memory) {
  void *blocks[LENGTH(tier_sizes)];
  for (size_t i = 0; i < LENGTH(blocks); i++) fill(blocks[i] = must(malloc(tier_sizes[i])), tier_sizes[i], 1);
  set_limit(RLIMIT_AS, status_field("VmSize:") * KIB + 16 * MIB);
  for (size_t size = MIB; size >= 8; size /= 2)
    while (malloc(size)) {}
  for (size_t i = 0; i < LENGTH(blocks); i++) {
    for (size_t size = tier_sizes[i]; (size /= 3);)
      CHECK(keeps(blocks[i] = must(realloc(blocks[i], size)), tier_sizes[i], size, 1));
  }
}

CASE(a_trim_gives_address_space_back) {
  for (size_t size = 100 * KIB; size < 40 * MIB; size *= 7) {
    const size_t count = 900 * MIB / size, every = 50 * MIB / size, before = status_field("VmSize:") * KIB;
    void **blocks = allocate_all(count, size);
    for (size_t i = 0; i < count; i++)
      if (i % every) free(blocks[i]);
    malloc_trim(0);
    COMPARE(status_field("VmSize:") * KIB, <=, before + (count / every + 1) * size + 64 * MIB);
  }
}

CASE(an_impossible_request_costs_no_cache) {
  free_all(allocate_all(20000, 500), 20000);
  hakmem_stats_t before = heap_stats();
  CHECK(before.cached > 0 && before.dirty > 0 && !malloc((size_t)1 << 50));
  CHECK(heap_stats().cached == before.cached && heap_stats().dirty == before.dirty);
}

/* For HAKMEM_HARD_LIMIT=64M. */
CASE(the_hard_limit_fails_calls_and_recovers) {
  FOR_EACH_TIER_SIZE(size) {
    if (size < 100) continue;
    size_t got = exhaust(size);
    COMPARE(got, <=, 64 * MIB);
    COMPARE(got + size, >=, 48 * MIB);
  }
  CHECK(!malloc(65 * MIB) && errno == ENOMEM);
  void *block = touched(20 * MIB);
  CHECK(!realloc(block, 70 * MIB) && realloc(block, 40 * MIB));
}
