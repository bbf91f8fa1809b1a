/* Allocates only through libc, so that nothing but the link options can keep hakmem in. */
#include <string.h>

int main(int argc, char **argv) {
  static char *volatile copy;
  for (int round = 0; round < 1000; round++) copy = strdup(argv[argc - 1]);
  return !copy;
}
