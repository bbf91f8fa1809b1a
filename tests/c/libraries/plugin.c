/* A library with thread-local data, and with whichever malloc the loader binds it to. */
#include <malloc.h>

static __thread _Alignas(64) char scratch[3000];

char *thread_local_block(void) { return scratch; }

void *plugin_malloc(size_t size) { return malloc(size); }

size_t plugin_usable_size(void *block) { return malloc_usable_size(block); }

size_t plugin_bytes_in_use(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}
