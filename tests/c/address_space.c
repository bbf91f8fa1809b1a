/* Kernels that do not put a mapping where the allocator would like it. */
#include "support/kernel.h"
#include "support/mappings.h"

static void work_hard(void) {
  use_every_tier(1, false);
  /* A heap that has grown many times, so that it is in many pieces if it cannot be in one. */
  enum { COUNT = 20000 };
  void **blocks = pointer_table(COUNT);
  uint64_t random = 1;
  for (size_t i = 0; i < COUNT; i++) {
    blocks[i] = must(malloc(random_size(&random, 16, i % 100 ? 4 * KIB : 8 * MIB)));
    fill(blocks[i], 16, (uint32_t)i);
  }
  for (size_t i = 0; i < COUNT; i++) CHECK(holds(blocks[i], 16, (uint32_t)i));
  shuffle(blocks, COUNT, 1);
  free_all(blocks, COUNT);
  use_every_tier(2, false);
}

static long refuse_hints(struct call call) {
  if (call.number == SYS_mmap && !(call.arguments[3] & MAP_FIXED)) {
    if (call.arguments[3] & MAP_FIXED_NOREPLACE) return -EEXIST;
    call.arguments[0] = 0;
  }
  return perform(call);
}

EARLY(every_address_hint_may_be_refused) { intercept_memory_calls(refuse_hints); }

CASE(every_address_hint_may_be_refused) { work_hard(); }

/* Like a kernel with 39-bit addresses: nothing above the top, and the rest handed out downward. */
static long stay_within_39_bits(struct call call) {
  const unsigned long top = 1ul << 39;
  static unsigned long next = top;
  unsigned long *address = &call.arguments[0], length = call.arguments[1];
  if (call.number != SYS_mmap || (*address && *address + length <= top)) return perform(call);
  if (call.arguments[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE) || length + 64 * KIB > next) return -ENOMEM;
  *address = next = (next - length) & -(64 * KIB);
  return perform(call);
}

EARLY(the_address_space_may_have_39_bits) { intercept_memory_calls(stay_within_39_bits); }

CASE(the_address_space_may_have_39_bits) { work_hard(); }

/* Maps a page at the first free address above `block`. */
static void *map_just_above(const void *block) {
  for (char *at = (char *)mapping_of(block).end;; at = (char *)mapping_of(at).end) {
    void *page = mmap(at, (size_t)getpagesize(), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (page != MAP_FAILED) return page;
    COMPARE(errno, ==, EEXIST);
  }
}

CASE(a_foreign_mapping_just_above_the_heap_is_left_alone) {
  void *foreign[] = {map_just_above(touched(100)), map_just_above(must(malloc(20 * MIB)))};
  void *huge = must(malloc(40 * MIB)), *above_huge = map_just_above(huge);
  fill(foreign[0], 4 * KIB, 1), fill(foreign[1], 4 * KIB, 2), fill(above_huge, 4 * KIB, 3);
  free(must(realloc(huge, 80 * MIB)));
  work_hard();
  malloc_trim(0);
  CHECK(holds(foreign[0], 4 * KIB, 1) && holds(foreign[1], 4 * KIB, 2) && holds(above_huge, 4 * KIB, 3));
}
