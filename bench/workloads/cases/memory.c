/* Cases that cost memory. Each gives the MiB that its process holds at the end. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cases.h"

enum { QUIET_SECONDS = 15, THREADS = 64 };

static const char TOTALS[] = "/proc/self/smaps_rollup";

static double resident(void) { return mib_in(TOTALS, "Rss:"); }

/* A little over 1,000 calls a second. */
static double resident_when_quiet(void) {
  end_turn();
  for (uint64_t start = now_ns(); now_ns() - start < QUIET_SECONDS * 1e9; usleep(1500))
    free(new_written(100));
  return resident();
}

/* The rivals leave malloc_trim to glibc, so each gets its own call. snmalloc has none. */
static void trim(void) {
  void (*mimalloc)(bool force) = dlsym(RTLD_DEFAULT, "mi_collect");
  int (*jemalloc)(const char *, void *, size_t *, void *, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
  void (*tcmalloc)(void) = dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
  if (mimalloc) mimalloc(true);
  /* 4096 is MALLCTL_ARENAS_ALL. */
  if (jemalloc && jemalloc("arena.4096.purge", NULL, NULL, NULL, 0)) fail("mallctl failed");
  if (tcmalloc) tcmalloc();
  malloc_trim(0);
}

static void three_cycles(void) {
  enum { SIZE = 1000, COUNT = 400 * MiB / SIZE };
  char **blocks = map_array(COUNT, sizeof *blocks);
  for (int cycle = 0; cycle < 3; cycle++) {
    for (int i = 0; i < COUNT; i++) blocks[i] = new_written(SIZE);
    drain_slots(blocks, COUNT);
  }
  munmap(blocks, COUNT * sizeof *blocks);
}

static double quiet_after_cycles(void) {
  three_cycles();
  return resident_when_quiet();
}

/* The kernel can take lazily freed pages back by itself. */
static double asleep_after_cycles(void) {
  three_cycles();
  return resident() - mib_in(TOTALS, "LazyFree:");
}

static void burst(uint64_t number) { churn(32 * KiB, 60000, number); }

static double pool_sleeps(void) {
  leave_sleepers(THREADS, burst);
  return resident_when_quiet();
}

static double pool_trimmed(void) {
  leave_sleepers(THREADS, burst);
  end_turn();
  sleep(2);
  trim();
  return resident();
}

static pthread_barrier_t all_built;

static void build_and_scatter(uint64_t state) {
  enum { COUNT = 12 * MiB / 256 };
  char **blocks = map_array(COUNT, sizeof *blocks);
  for (int i = 0; i < COUNT; i++) blocks[i] = new_written(128 + next_random(&state) % 256);
  pthread_barrier_wait(&all_built);
  for (uint32_t left = COUNT; left;) {
    char **slot = &blocks[pick_index(next_random(&state), left)];
    free(*slot);
    *slot = blocks[--left];
  }
  munmap(blocks, COUNT * sizeof *blocks);
}

static double each_frees_a_little(void) {
  pthread_barrier_init(&all_built, NULL, THREADS);
  leave_sleepers(THREADS, build_and_scatter);
  return resident_when_quiet();
}

static void reload(size_t least_size) {
  uint64_t state = least_size;
  uint32_t count = 128 * MiB / (least_size + 32);
  char **records = map_array(count, sizeof *records);
  for (uint32_t i = 0; i < count; i++)
    records[i] = new_written(least_size + next_random(&state) % 64);
  for (uint32_t i = 0; i < count; i++)
    if (pick_index(next_random(&state), 200)) free(records[i]);
  munmap(records, count * sizeof *records);
}

static double survivors(void) {
  for (size_t size = 96; size <= 8 * 96; size += 96) reload(size);
  return resident_when_quiet();
}

static double sparse_stacks(void) {
  enum { USED = 12 * KiB };
  for (int i = 0; i < 1000; i++) memset((char *)checked(malloc(MiB)) + MiB - USED, MARK, USED);
  return resident();
}

static double over_aligned(void) {
  for (int i = 0; i < 200; i++) memset(new_aligned(2 * MiB, 64 * KiB), MARK, 64 * KiB);
  return resident();
}

/* 200 MiB are live at the end. */
static double grown_once(void) {
  enum { FIRST = 4096, THEN = FIRST + 100 };
  for (int i = 0; i < 50000; i++) memset(checked(realloc(new_written(FIRST), THEN)), MARK, THEN);
  return resident();
}

/* Of a limit of 1 GiB, how much the program cannot map for itself. Some allocators fit fewer than
 * COUNT blocks under it, and one that fits hardly any has taken it all. */
static double address_space_after_trim(void) {
  enum { LIMIT = 1024, COUNT = 900 };
  if (setrlimit(RLIMIT_AS, &(struct rlimit){LIMIT * MiB, LIMIT * MiB})) fail("setrlimit failed");
  static char *blocks[COUNT];
  for (int i = 0; i < COUNT; i++) blocks[i] = malloc(MiB);
  if (!blocks[COUNT / 4]) return LIMIT;
  for (int i = 0; i < COUNT; i++)
    if (i % 50) free(blocks[i]);
  trim();
  int held = LIMIT;
  while (mmap(NULL, MiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) held--;
  return held;
}

const struct test_case MEMORY_CASES[] = {
    {"quiet-after-cycles", "MiB", quiet_after_cycles},
    {"asleep-after-cycles", "MiB", asleep_after_cycles},
    {"pool-sleeps", "MiB", pool_sleeps},
    {"pool-trimmed", "MiB", pool_trimmed},
    {"each-frees-a-little", "MiB", each_frees_a_little},
    {"survivors", "MiB", survivors},
    {"sparse-stacks", "MiB", sparse_stacks},
    {"over-aligned", "MiB", over_aligned},
    {"grown-once", "MiB", grown_once},
    {"address-space-after-trim", "MiB", address_space_after_trim},
    {0},
};
