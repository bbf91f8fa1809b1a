/* Imitates a kernel with bigger pages. Argument: the page size. */
#include "support/kernel.h"
#include "support/test.h"

#include <elf.h>

static size_t page;

/* These take the place of libc's functions for every library in the process. */
unsigned long __getauxval(unsigned long type);

unsigned long getauxval(unsigned long type) { return type == AT_PAGESZ && page ? page : __getauxval(type); }

long sysconf(int name) { return name == _SC_PAGESIZE ? (long)argument(0) : __sysconf(name); }

int getpagesize(void) { return (int)argument(0); }

static unsigned long whole_pages(unsigned long length) { return (length + page - 1) & -page; }

/* A free address that starts a big page. */
static unsigned long free_range(unsigned long length) {
  long found = perform((struct call){SYS_mmap, {0, length + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1ul}});
  perform((struct call){SYS_munmap, {(unsigned long)found, length + page}});
  return whole_pages((unsigned long)found);
}

static long use_big_pages(struct call call) {
  unsigned long *in = call.arguments;
  if (in[0] % page) return -EINVAL;
  in[1] = whole_pages(in[1]);
  if (call.number == SYS_mmap && !in[0]) in[0] = free_range(in[1]);
  if (call.number == SYS_mremap) {
    in[2] = whole_pages(in[2]);
    if (in[3] == MREMAP_MAYMOVE && in[2] > in[1]) in[3] |= MREMAP_FIXED, in[4] = free_range(in[2]);
  }
  return perform(call);
}

static volatile size_t refused_calls;

static long count_refusals(struct call call) {
  long result = use_big_pages(call);
  refused_calls += result == -EINVAL && call.arguments[0] % page;
  return result;
}

EARLY(big_pages) {
  page = argument(0);
  intercept_memory_calls(count_refusals);
}

CASE(big_pages) {
  use_every_tier(1, false);
  void *whole_page = must(pvalloc(1));
  CHECK(is_aligned(must(valloc(1)), page) && is_aligned(whole_page, page));
  COMPARE(malloc_usable_size(whole_page), >=, page);

  /* A purge in 4 KiB steps would be rounded up, and wipe the survivors. */
  enum { COUNT = 20000, SURVIVOR_EVERY = 150 };
  void **blocks = allocate_all(COUNT, 300);
  for (size_t i = 0; i < COUNT; i++) fill(blocks[i], 300, 1);
  for (size_t i = 0; i < COUNT; i++)
    if (i % SURVIVOR_EVERY) free(blocks[i]);
  malloc_trim(0);
  for (size_t i = 0; i < COUNT; i += SURVIVOR_EVERY) CHECK(holds(blocks[i], 300, 1));
  COMPARE(refused_calls, ==, 0);
}
