// A library that replaces plain new and delete, with blocks that free would refuse.
#include <cstdlib>
#include <new>

extern "C" {
int live_in_library;
}

void *operator new(std::size_t size) {
  live_in_library++;
  return static_cast<char *>(std::malloc(size + 16)) + 16;
}

void operator delete(void *block) noexcept {
  live_in_library--;
  std::free(static_cast<char *>(block) - 16);
}
