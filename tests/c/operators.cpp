// What C++'s new and delete promise.
#include <hakmem.h>

#include <initializer_list>
#include <new>

#include "support/test.h"

namespace {
volatile size_t impossible = size_t{1} << 58;
constexpr std::align_val_t wide{256};
int handler_calls;

void give_up_on_the_third_call() {
  if (++handler_calls == 3) std::set_new_handler(nullptr);
}

void check_throws_after_the_handler(void *(*allocate)()) {
  handler_calls = 0;
  std::set_new_handler(give_up_on_the_third_call);
  try {
    allocate();
    fail(__FILE__, __LINE__, "bad_alloc");
  } catch (const std::bad_alloc &) {
    COMPARE(handler_calls, ==, 3);
  }
}
}  // namespace

CASE(failed_new_loops_through_the_handler_then_throws) {
  check_throws_after_the_handler([] { return operator new(impossible); });
  check_throws_after_the_handler([] { return operator new[](impossible); });
  check_throws_after_the_handler([] { return operator new(impossible, wide); });
  check_throws_after_the_handler([] { return operator new[](impossible, wide); });
}

CASE(failed_nothrow_new_returns_null) {
  for (std::new_handler handler : {std::new_handler{}, +[] { throw std::bad_alloc(); }}) {
    std::set_new_handler(handler);
    CHECK(operator new(impossible, std::nothrow) == nullptr);
    CHECK(operator new[](impossible, std::nothrow) == nullptr);
    CHECK(operator new(impossible, wide, std::nothrow) == nullptr);
    CHECK(operator new[](impossible, wide, std::nothrow) == nullptr);
  }
}

CASE(sized_deletes_ignore_the_size) {
  FOR_EACH_TIER_SIZE(size) {
    size_t wrong = size < 100 ? 5000 : 8;
    operator delete(operator new(size), wrong);
    operator delete[](operator new[](size), wrong);
    void *aligned = must(operator new(size, wide));
    CHECK(is_aligned(aligned, size_t(wide)));
    operator delete(aligned, wrong, wide);
    void *next = operator new(wrong);
    COMPARE(malloc_usable_size(next), >=, wrong);
    COMPARE(malloc_usable_size(next), <=, 2 * wrong + 16);
    operator delete(next);
  }
}

// Runs with libraries/operators.cpp loaded after hakmem.
CASE(a_library_that_replaces_new_and_delete_gets_every_form) {
  volatile int &live = *static_cast<int *>(symbol("live_in_library"));
  int before = live;
  void *plain = operator new(10), *array = operator new[](10, std::nothrow);
  COMPARE(live - before, ==, 2);
  operator delete(plain, 10);
  operator delete[](array);
  COMPARE(live, ==, before);
}

// Runs with jemalloc, mimalloc or tcmalloc loaded after hakmem.
CASE(new_and_malloc_share_the_heap) {
  auto *stats = reinterpret_cast<void (*)(hakmem_stats_t *)>(symbol("hakmem_get_stats"));
  hakmem_stats_t before, after;
  stats(&before);
  void *block = operator new(MIB);
  stats(&after);
  COMPARE(after.live - before.live, >=, MIB);
  free(must(block));
  FOR_EACH_TIER_SIZE(size) {
    operator delete(must(malloc(size)), size);
    for (const char *name : {"mi_malloc", "tc_malloc"})
      if (void *found = dlsym(RTLD_DEFAULT, name)) operator delete(reinterpret_cast<void *(*)(size_t)>(found)(size));
    for (const char *name : {"mi_free", "tc_delete"})
      if (void *found = dlsym(RTLD_DEFAULT, name)) reinterpret_cast<void (*)(void *)>(found)(operator new(size));
  }
}
