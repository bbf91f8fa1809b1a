/* Allocates in private heaps, and prints lines of "FUNCTION LIVE_BYTES TOTAL_BYTES". */
#include <hakmem.h>
#include <stdio.h>
#include <stdlib.h>

/* Tiny, mid, large and huge. */
static const size_t sizes[] = {1, 100, 1039, 9000, 300000, 40000000};
enum { SIZES = sizeof sizes / sizeof *sizes, SUM = 40310140 };
static void *blocks[SIZES];

#define SITE(name)                                                               \
  static __attribute__((noipa)) void name(hakmem_heap_t *heap) {                 \
    for (int i = 0; i < SIZES; i++) blocks[i] = hakmem_heap_malloc(heap, sizes[i]); \
  }

SITE(kept)
SITE(freed)
SITE(destroyed)

int main(void) {
  hakmem_heap_t *first = hakmem_heap_new(0), *second = hakmem_heap_new(0);
  hakmem_start_heap_profile(1);
  kept(first);
  destroyed(second);
  hakmem_heap_destroy(second);
  freed(first);
  hakmem_stop_heap_profile();
  for (int i = 0; i < SIZES; i++) free(blocks[i]);
  printf("kept %d %d\nfreed 0 %d\ndestroyed 0 %d\n", SUM, SUM, SUM, SUM);
}
