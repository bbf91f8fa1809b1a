// hakmem_pmr.hpp under the standard containers.
#include <hakmem_pmr.hpp>

#include <map>
#include <string>
#include <vector>

#include "support/test.h"

CASE(containers_live_in_the_heap_and_within_its_limit) {
  hakmem::heap_resource heap(MIB), other;
  CHECK(heap == heap && heap != other);
  {
    std::pmr::map<int, std::pmr::string> names(&heap);
    for (int i = 0; i < 1000; i++) names[i].assign(100, 'a');
    COMPARE(heap.used(), >=, 100 * 1000);
    bool has_thrown = false;
    try {
      std::pmr::vector<char> too_long(MIB, &heap);
    } catch (const std::bad_alloc &) {
      has_thrown = true;
    }
    CHECK(has_thrown && names[999].back() == 'a');
  }
  COMPARE(heap.used(), ==, 0);
  CHECK(is_aligned(heap.allocate(10, 4096), 4096) && heap.used() > 0);
  heap.release();
  COMPARE(hakmem_heap_used(heap.native_handle()), ==, 0);
}
