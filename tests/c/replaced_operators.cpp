// A program that replaces only plain new and delete. The standard routes the other forms to them.
#include <new>

#include "support/test.h"

static volatile int news, deletes;

__attribute__((noinline)) void *operator new(size_t size) {
  news = news + 1;
  return must(malloc(size));
}

__attribute__((noinline)) void operator delete(void *block) noexcept {
  deletes = deletes + 1;
  free(block);
}

CASE(replaced_new_and_delete_get_all_the_other_forms) {
  news = deletes = 0;
  operator delete[](operator new[](10));
  operator delete(operator new(10, std::nothrow), std::nothrow);
  operator delete[](operator new[](10, std::nothrow), std::nothrow);
  operator delete(operator new(10), 10);
  operator delete[](operator new[](10), 10);
  COMPARE(news, ==, 5);
  COMPARE(deletes, ==, 5);
}
