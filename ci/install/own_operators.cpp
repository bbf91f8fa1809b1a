// Replaces new and delete, as any program may.
#include <cstdlib>
#include <new>

static int calls;

void *operator new(std::size_t size) {
  calls++;
  return std::malloc(size);
}

void operator delete(void *block) noexcept {
  calls++;
  std::free(block);
}

int main() {
  calls = 0;
  int *volatile numbers = new int[4];
  delete[] numbers;
  int *volatile number = new int;
  delete number;
  return calls != 4;
}
