// Allocates only with new, in a thread and until it throws.
#include <iostream>
#include <new>
#include <thread>

int main() {
  std::thread([] {
    for (int round = 0; round < 1000; round++) {
      int *volatile number = new int;
      delete number;
    }
  }).join();
  try {
    volatile std::size_t too_much = std::size_t{1} << 62;
    std::cout << ::operator new(too_much);
  } catch (const std::bad_alloc &) {
    std::cout << "caught\n";
  }
}
