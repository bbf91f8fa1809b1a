/* A library with thread-local data, and with whichever malloc the loader binds it to. */
#include <malloc.h>
#include <string.h>

static __thread char scratch[3000];

char *touch_thread_local(void) { return memset(scratch, 1, sizeof scratch); }

void *plugin_malloc(size_t size) { return malloc(size); }

size_t plugin_usable_size(void *block) { return malloc_usable_size(block); }

size_t plugin_bytes_in_use(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}
