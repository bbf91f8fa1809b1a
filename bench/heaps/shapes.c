/* One shape of work on private heaps: `shapes SHAPE NUMBER...` prints one figure.
 * It is compiled once for each library, with -DMIMALLOC, -DBUMPALO or neither. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(MIMALLOC)
void *mi_heap_new(void), *mi_heap_malloc(void *, size_t), mi_heap_destroy(void *), mi_free(void *);
#define heap_new() mi_heap_new()
#define heap_malloc mi_heap_malloc
#define heap_destroy mi_heap_destroy
#define heap_free mi_free
#elif defined(BUMPALO)
void *bump_new(void), *bump_malloc(void *, size_t), bump_destroy(void *);
#define heap_new() bump_new()
#define heap_malloc bump_malloc
#define heap_destroy bump_destroy
#define heap_free(block) ((void)(block), exit(3))
#else
#include <hakmem.h>
#define heap_new() hakmem_heap_new(0)
#define heap_malloc hakmem_heap_malloc
#define heap_destroy hakmem_heap_destroy
#define heap_free free
#endif

enum { SIZES = 1 << 16, MOST = 1 << 20 };
static const double SECONDS = 0.1;
static uint32_t sizes[SIZES], state = 1;
static void *blocks[MOST], *heaps[MOST];

static uint32_t next(void) {
  state ^= state << 13, state ^= state >> 17;
  return state ^= state << 5;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static inline void *touched(void *heap, size_t turn) {
  char *block = heap_malloc(heap, sizes[turn % SIZES]);
  if (!block) abort();
  *(volatile char *)block = 1;
  return block;
}

/* Each of these does some work, and returns how many steps that was. */

static size_t requests(size_t count, size_t unused) {
  (void)unused;
  for (int request = 0; request < 50; request++) {
    void *heap = heap_new();
    for (size_t turn = next(), end = turn + count; turn < end; turn++) touched(heap, turn);
    heap_destroy(heap);
  }
  return 50;
}

/* A step frees a random block and makes another, in the heap that its place belongs to. */
static size_t churn(size_t count, size_t heap_count) {
  if (!heaps[0]) {
    for (size_t i = 0; i < heap_count; i++) heaps[i] = heap_new();
    for (size_t i = 0; i < count; i++) blocks[i] = touched(heaps[i & (heap_count - 1)], i);
  }
  for (size_t turn = next(), end = turn + 100000; turn < end; turn++) {
    size_t i = (uint64_t)next() * count >> 32;
    heap_free(blocks[i]);
    blocks[i] = touched(heaps[i & (heap_count - 1)], turn);
  }
  return 100000;
}

static double nanoseconds(size_t (*work)(size_t, size_t), size_t count, size_t heap_count) {
  double figure = 0;
  for (int is_warm = 0; is_warm < 2; is_warm++) {
    double start = now(), steps = 0;
    while (now() - start < (is_warm ? SECONDS : SECONDS / 3)) steps += work(count, heap_count);
    figure = (now() - start) * 1e9 / steps;
  }
  return figure;
}

/* Resident memory and page tables. */
static double kibibytes(void) {
  char line[256];
  long sum = 0, value;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status))
    if (sscanf(line, "RssAnon: %ld", &value) == 1 || sscanf(line, "VmPTE: %ld", &value) == 1)
      sum += value;
  fclose(status);
  return sum;
}

static double kibibytes_of_a_heap(size_t count, size_t heap_count) {
  double before = kibibytes();
  for (size_t i = 0; i < heap_count; i++) {
    void *heap = heap_new();
    for (size_t block = 0; block < count; block++) touched(heap, i * count + block);
  }
  return (kibibytes() - before) / heap_count;
}

int main(int argc, char **argv) {
  if (argc != 5) return fputs("usage: shapes request|churn|memory BLOCKS MAX_SIZE HEAPS\n", stderr), 2;
  size_t count = atol(argv[2]), max_size = atol(argv[3]), heap_count = atol(argv[4]);
  for (size_t i = 0; i < SIZES; i++) sizes[i] = 16 + next() % (max_size - 15);
  if (!strcmp(argv[1], "memory")) printf("%.1f\n", kibibytes_of_a_heap(count, heap_count));
  else printf("%.1f\n", nanoseconds(strcmp(argv[1], "churn") ? requests : churn, count, heap_count));
}
