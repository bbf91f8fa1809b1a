/* The least that a program can ask of its allocator. Its run time is the cost of starting up. */
#include <stdlib.h>

int main(void) {
  char *block = malloc(100);
  if (!block) return 1;
  *block = 1;
  free(block);
  return 0;
}
