// A private heap of hakmem as a std::pmr::memory_resource. C++17.
// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef HAKMEM_PMR_HPP
#define HAKMEM_PMR_HPP

#include <hakmem.h>

#include <cstddef>
#include <cstdlib>
#include <memory_resource>
#include <new>

namespace hakmem {

// One thread at a time allocates, and any may deallocate. What is left is freed with the resource.
class heap_resource final : public std::pmr::memory_resource {
 public:
  // Past `limit` bytes, unless that is 0, allocate throws std::bad_alloc.
  explicit heap_resource(std::size_t limit = 0) : heap_(or_throw(hakmem_heap_new(limit))) {}
  heap_resource(const heap_resource &) = delete;
  heap_resource &operator=(const heap_resource &) = delete;
  ~heap_resource() override { hakmem_heap_destroy(heap_); }

  // Frees every block, and runs no destructor.
  void release() noexcept { hakmem_heap_reset(heap_); }
  std::size_t used() const noexcept { return hakmem_heap_used(heap_); }
  hakmem_heap_t *native_handle() const noexcept { return heap_; }

 private:
  template <class T>
  static T *or_throw(T *pointer) {
#ifdef __cpp_exceptions
    if (!pointer) throw std::bad_alloc();
#else
    if (!pointer) std::abort();
#endif
    return pointer;
  }

  void *do_allocate(std::size_t size, std::size_t alignment) override {
    return or_throw(hakmem_heap_aligned_alloc(heap_, alignment, size));
  }

  void do_deallocate(void *block, std::size_t, std::size_t) override { std::free(block); }

  bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override {
    return this == &other;
  }

  hakmem_heap_t *heap_;
};

}  // namespace hakmem

#endif
