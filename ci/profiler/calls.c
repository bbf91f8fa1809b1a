/* Runs the profiler and the thread's meter through hakmem.h. With an argument, it writes the
 * profile heap.got, and prints lines of "FUNCTION LIVE_BYTES TOTAL_BYTES" for it. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hakmem.h"

#define CHECK(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), exit(1)))

#pragma weak hakmem_start_heap_profile
#pragma weak hakmem_stop_heap_profile
#pragma weak hakmem_get_heap_profile
#pragma weak hakmem_thread_allocated

/* Tiny, mid, large and huge. */
static const size_t sizes[] = {1, 100, 1039, 1040, 9000, 300000, 40000000};
enum { SIZES = sizeof sizes / sizeof *sizes, SUM = 40311180 };

/* Defines NAME(blocks), which makes a block of each size. */
#define SITE(name)                                                                 \
  static __attribute__((noipa)) void name(void **blocks) {                         \
    for (int index = 0; index < SIZES; index++) blocks[index] = malloc(sizes[index]); \
  }

SITE(before_the_start)
SITE(in_an_earlier_profile)
SITE(kept)
SITE(freed_after_the_stop)
SITE(after_the_stop)

static void free_all(void **blocks) {
  for (int index = 0; index < SIZES; index++) free(blocks[index]);
}

static void profile(void) {
  void *unsampled[SIZES], *earlier[SIZES], *blocks[SIZES];
  size_t size;
  before_the_start(unsampled);
  hakmem_stop_heap_profile();
  CHECK(!hakmem_get_heap_profile(&size) && errno == ENOTSUP);
  hakmem_start_heap_profile(1);
  in_an_earlier_profile(earlier);
  hakmem_stop_heap_profile();

  hakmem_start_heap_profile(-1);
  for (int round = 0; round < 5000; round++) free(malloc(8));
  hakmem_start_heap_profile(1);
  free_all(unsampled);
  free_all(earlier);
  kept(blocks);
  hakmem_start_heap_profile(1);
  freed_after_the_stop(blocks);
  hakmem_stop_heap_profile();
  free_all(blocks);
  after_the_stop(blocks);

  void *bytes = hakmem_get_heap_profile(&size);
  FILE *file = fopen("heap.got", "w");
  CHECK(bytes && fwrite(bytes, size, 1, file) && !fclose(file));
  free(bytes);
  printf("before_the_start 0 0\nin_an_earlier_profile 0 0\nafter_the_stop 0 0\n");
  printf("kept %d %d\nfreed_after_the_stop 0 %d\n", SUM, SUM, SUM);
}

#define ALLOCATES(bytes, call)                                 \
  do {                                                         \
    uint64_t before = hakmem_thread_allocated();               \
    free(call);                                                \
    CHECK(hakmem_thread_allocated() - before == (size_t)(bytes)); \
  } while (0)

static void *meter(void *unused) {
  free(malloc(50));
  CHECK(hakmem_thread_allocated() == 0);
  for (int round = 0; round < 300; round++) {
    for (int index = 0; index < SIZES - (round > 1); index++) {
      size_t size = sizes[index];
      ALLOCATES(size, malloc(size));
      ALLOCATES(size, calloc(1, size));
      ALLOCATES(size, aligned_alloc(64, size));
      ALLOCATES(size + 4 * size + 64, realloc(malloc(size), 4 * size + 64));
    }
  }
  ALLOCATES(0, malloc((size_t)1 << 62));
  return unused;
}

/* The second thread takes over the first one's cache. */
static void meters(void) {
  meter(NULL);
  for (int round = 0; round < 2; round++) {
    pthread_t thread;
    uint64_t before = hakmem_thread_allocated();
    CHECK(!pthread_create(&thread, NULL, meter, NULL) && !pthread_join(thread, NULL));
    CHECK(hakmem_thread_allocated() - before < 1000);
    hakmem_start_heap_profile(0);
  }
}

int main(int argc, char **argv) {
  argc > 1 && !strcmp(argv[1], "profile") ? profile() : meters();
}
