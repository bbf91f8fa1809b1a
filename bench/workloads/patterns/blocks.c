#include "blocks.h"

#include <math.h>
#include <sys/mman.h>

uint32_t sizes[SIZE_COUNT];

void set_sizes(uint32_t min, uint32_t max) {
  for (int i = 0; i < SIZE_COUNT; i++) {
    double size = min * pow((double)max / min, (double)i / (SIZE_COUNT - 1));
    sizes[i] = 8 * (uint32_t)lround(size / 8);
  }
}

void *map_array(size_t count, size_t element_size) {
  void *array =
      mmap(NULL, count * element_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return checked(array == MAP_FAILED ? NULL : array);
}
