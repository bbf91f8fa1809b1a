/* A malloc that does nothing: Mixed's time on it is the cost of Mixed's own loop.
 * Every caller gets the same block, so no other program can run on it. */
#include <stddef.h>

/* Large enough for stdout's buffer, the one block whose contents Mixed needs. */
static _Alignas(64) char only_block[1 << 16];

void *malloc(size_t size) {
  (void)size;
  return only_block;
}

void free(void *block) { (void)block; }
