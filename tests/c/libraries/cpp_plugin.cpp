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
