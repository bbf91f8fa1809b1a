/* An allocator with just the usual functions. It never reuses memory, so all of it starts as zeros. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int live_in_library;
static char heap[1 << 20], *next = heap;

static size_t *size_of(void *block) {
  if ((char *)block < heap || (char *)block > next) abort();
  return (size_t *)block - 1;
}

static void *take(size_t size, size_t alignment) {
  char *block = (char *)(((uintptr_t)next + sizeof(size_t) + alignment - 1) & -alignment);
  next = block + size;
  *size_of(block) = size;
  live_in_library++;
  return block;
}

void *malloc(size_t size) { return take(size, 16); }

void *calloc(size_t count, size_t size) { return take(count * size, 16); }

int posix_memalign(void **block, size_t alignment, size_t size) {
  *block = take(size, alignment);
  return 0;
}

size_t malloc_usable_size(void *block) { return *size_of(block); }

void free(void *block) {
  if (block && size_of(block)) live_in_library--;
}

void *realloc(void *block, size_t size) {
  void *moved = take(size, 16);
  if (block) memcpy(moved, block, size < *size_of(block) ? size : *size_of(block));
  free(block);
  return moved;
}
