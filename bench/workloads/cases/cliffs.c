/* Cases that cost time. Each repeats its step for a fixed time, because allocators can be a
 * hundredfold apart on it. */
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

enum { DURATION_NS = 300000000, CHURN_STEP = 100000 };

/* The mean time of a step, after one that is not counted. */
static double ns_of(void (*step)(void)) {
  step();
  uint64_t start = now_ns(), steps = 0;
  for (; now_ns() - start < DURATION_NS; steps++) step();
  return (double)(now_ns() - start) / steps;
}

/* The same for a step that needs an empty heap, and so a process of its own each time. */
static double ns_when_fresh(void (*step)(void)) {
  uint64_t *total = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  checked(total == MAP_FAILED ? NULL : total);
  uint64_t steps = 0;
  for (uint64_t start = now_ns(); now_ns() - start < DURATION_NS; steps++) {
    if (fork() == 0) {
      uint64_t before = now_ns();
      step();
      *total += now_ns() - before;
      _exit(0);
    }
    int status;
    if (wait(&status) < 0 || status) fail("a step failed");
  }
  return (double)*total / steps;
}

static uint32_t churn_size;
static void churn_step(void) { churn(churn_size, CHURN_STEP, 1); }
static double churn_ns(void) { return ns_of(churn_step) / CHURN_STEP; }

static void fill_and_drop(uint32_t count, size_t size) {
  char **blocks = map_array(count, sizeof *blocks);
  for (uint32_t i = 0; i < count; i++) blocks[i] = write_pages(checked(malloc(size)), size);
  drain_slots(blocks, count);
  munmap(blocks, count * sizeof *blocks);
}

static void light_work(uint64_t number) { churn(32, 200, number); }

static double after_one_drop(void) {
  leave_sleepers(8, light_work);
  fill_and_drop(20 * MiB / 250, 250);
  churn_size = 16 * KiB;
  return churn_ns();
}

static void heavy_work(uint64_t number) { churn(32 * KiB, 20000, number); }

static void *time_churn(void *result) {
  *(double *)result = churn_ns();
  return NULL;
}

static double beside_sleepers(void) {
  double ns;
  leave_sleepers(64, heavy_work);
  sleep(1);
  churn_size = 32 * KiB;
  pthread_join(start_thread(time_churn, &ns), NULL);
  return ns;
}

static void churn_in_destructor(void *result) { time_churn(result); }

static void *exit_with_key(void *result) {
  pthread_key_t key;
  /* The allocator's own destructor, if it has one, then comes first. */
  free(malloc(1));
  pthread_key_create(&key, churn_in_destructor);
  pthread_setspecific(key, result);
  return NULL;
}

static double key_destructor(void) {
  double ns;
  churn_size = 200;
  pthread_join(start_thread(exit_with_key, &ns), NULL);
  return ns;
}

enum { BUFFER_STEP = 2000 };

static void rotate_buffers(void) {
  enum { LIVE = 4 };
  static _Thread_local char *slots[LIVE];
  static _Thread_local uint64_t state;
  for (int i = 0; i < BUFFER_STEP; i++) {
    free(slots[i % LIVE]);
    slots[i % LIVE] = checked(malloc(300 * KiB + pick_index(next_random(&state), 600 * KiB)));
    *slots[i % LIVE] = MARK;
  }
}

static void *time_buffers(void *result) {
  *(double *)result = ns_of(rotate_buffers) / BUFFER_STEP;
  return NULL;
}

static double large_on_threads(void) {
  double ns[2];
  pthread_t threads[] = {start_thread(time_buffers, ns), start_thread(time_buffers, ns + 1)};
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  return 1 / (1 / ns[0] + 1 / ns[1]);
}

static atomic_bool watching, finished;

/* Fills and empties more than a thread's cache holds, and notes its slowest call. */
static void *watch_small_calls(void *slowest) {
  enum { LIVE = 4096 };
  static void *slots[LIVE];
  for (uint32_t i = 0; !finished; i = (i + 1) % LIVE) {
    uint64_t start = now_ns();
    slots[i] = slots[i] ? (free(slots[i]), NULL) : checked(malloc(200));
    uint64_t taken = now_ns() - start;
    if (watching && taken > *(uint64_t *)slowest) *(uint64_t *)slowest = taken;
  }
  return NULL;
}

static double stall_behind_free(void) {
  uint64_t slowest = 0;
  char *table = write_pages(checked(calloc(1024, MiB)), 1024 * MiB);
  pthread_t bystander = start_thread(watch_small_calls, &slowest);
  usleep(50000);
  watching = true;
  free(table);
  usleep(1000);
  finished = true;
  pthread_join(bystander, NULL);
  return slowest;
}

static void count_and_scan(void) {
  static uint64_t state;
  volatile char *counts = checked(calloc(8, MiB));
  for (int i = 0; i < 20; i++) counts[pick_index(next_random(&state), 8 * MiB)]++;
  int total = 0;
  for (size_t at = 0; at < 8 * MiB; at += 64) total += counts[at];
  if (total > 20) fail("calloc gave a block that is not zero");
  free((void *)counts);
}

static double histogram(void) { return ns_of(count_and_scan); }

enum { ALIGNED_BLOCKS = 20000, HUGE_BLOCKS = 1500 };

static void keep_aligned(void) {
  for (int i = 0; i < ALIGNED_BLOCKS; i++) new_aligned(128 * KiB, 64 * KiB);
}

static double many_aligned(void) { return ns_when_fresh(keep_aligned) / ALIGNED_BLOCKS; }

static void keep_huge(void) {
  for (int i = 0; i < HUGE_BLOCKS; i++) checked(malloc(32 * MiB));
}

static double many_huge(void) { return ns_when_fresh(keep_huge) / HUGE_BLOCKS; }

static void keep_written(void) {
  for (int i = 0; i < 1000; i++) new_written(MiB);
}

static double dense_growth(void) { return ns_when_fresh(keep_written) / 1000; }

static void use_buffer(void) { free(write_pages(checked(malloc(40 * MiB)), 40 * MiB)); }

static double buffer_after_cycles(void) {
  for (int cycle = 0; cycle < 2; cycle++) fill_and_drop(600, MiB);
  return ns_of(use_buffer);
}

enum { COLUMNS = 16, WALKED = 30000 };
static uint32_t *column[COLUMNS];

/* Columns that start at the same offset of a page compete for the same sets of the cache. */
static void walk_columns(void) {
  for (uint32_t row = 0; row < WALKED; row++)
    for (int i = 0; i < COLUMNS; i++) column[i][row] += row;
}

static double columns(void) {
  for (int i = 0; i < COLUMNS; i++) column[i] = (uint32_t *)new_written(MiB);
  return ns_of(walk_columns) / (COLUMNS * WALKED);
}

static void work_and_overreach(void) {
  enum { LIVE = 20000 };
  static char *slots[LIVE];
  for (int i = 0; i < LIVE; i++) slots[i] = new_written(500);
  drain_slots(slots, LIVE);
  if (malloc((size_t)1 << 50)) fail("malloc gave a petabyte");
}

static double impossible_request(void) { return ns_of(work_and_overreach); }

const struct test_case CLIFFS[] = {
    {"after-one-drop", "ns", after_one_drop},
    {"beside-sleepers", "ns", beside_sleepers},
    {"key-destructor", "ns", key_destructor},
    {"large-on-threads", "ns", large_on_threads},
    {"stall-behind-free", "ns", stall_behind_free},
    {"histogram", "ns", histogram},
    {"many-aligned", "ns", many_aligned},
    {"many-huge", "ns", many_huge},
    {"dense-growth", "ns", dense_growth},
    {"buffer-after-cycles", "ns", buffer_after_cycles},
    {"columns", "ns", columns},
    {"impossible-request", "ns", impossible_request},
    {0},
};
