/* hakmem.h for a program that gets the library by LD_PRELOAD, and so does not link to it. */
#include <hakmem.h>

#pragma weak hakmem_version
#pragma weak hakmem_trim
#pragma weak hakmem_get_stats
#pragma weak hakmem_get_bin_stats
#pragma weak hakmem_stats_json
#pragma weak hakmem_heap_new
#pragma weak hakmem_heap_malloc
#pragma weak hakmem_heap_calloc
#pragma weak hakmem_heap_aligned_alloc
#pragma weak hakmem_heap_used
#pragma weak hakmem_heap_reset
#pragma weak hakmem_heap_destroy
#pragma weak hakmem_compact

static inline hakmem_stats_t heap_stats(void) {
  hakmem_stats_t stats;
  hakmem_get_stats(&stats);
  return stats;
}
