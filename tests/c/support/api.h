/* hakmem.h for a program that gets the library by LD_PRELOAD, and so does not link to it. */
#include <hakmem.h>

#pragma weak hakmem_version
#pragma weak hakmem_trim
#pragma weak hakmem_get_stats
#pragma weak hakmem_get_bin_stats
#pragma weak hakmem_stats_json

static inline hakmem_stats_t heap_stats(void) {
  hakmem_stats_t stats;
  hakmem_get_stats(&stats);
  return stats;
}
