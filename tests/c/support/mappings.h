/* The process's mappings, as /proc/self/smaps lists them. */
#include "test.h"

struct mapping {
  uintptr_t start, end;
  /* Private, writable and not marked MADV_DONTDUMP. */
  bool is_dumped;
  bool wants_huge_pages;
};

/* Points *mappings at a list in address order, good until the next call. Returns its length. */
size_t read_mappings(const struct mapping **mappings);
struct mapping mapping_of(const void *address);
