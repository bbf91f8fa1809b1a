// A C++ library for a C program, whose runtime is then not in the global scope.
#include <new>

extern "C" bool catches_bad_alloc(unsigned long size) {
  try {
    operator delete(operator new(size));
    return false;
  } catch (const std::bad_alloc &) {
    return true;
  }
}

// How often a failing new calls a handler that gives up at its third call.
extern "C" int handler_calls() {
  static int calls;
  calls = 0;
  std::set_new_handler([] {
    if (++calls == 3) std::set_new_handler(nullptr);
  });
  return catches_bad_alloc(1ul << 58) ? calls : -1;
}
