/* Fails a system call under a workload of every tier.
 * Arguments: the call's name; n, the first such call to fail; how many of them fail in a row. */
#include "support/kernel.h"
#include "support/test.h"

static long target;
static size_t first, in_a_row;
static _Atomic size_t seen, failed;
static _Atomic bool is_healed;

static long fail_the_nth(struct call call) {
  if (is_healed || call.number != target || ++seen < first || failed == in_a_row) return perform(call);
  failed++;
  return call.number == SYS_madvise ? -EAGAIN : -ENOMEM;
}

EARLY(nth_call_fails) {
  static const struct {
    const char *name;
    long number;
  } calls[] = {{"mmap", SYS_mmap}, {"munmap", SYS_munmap}, {"mremap", SYS_mremap}, {"madvise", SYS_madvise}};
  for (size_t i = 0; i < LENGTH(calls); i++)
    if (strcmp(calls[i].name, text_argument(0)) == 0) target = calls[i].number;
  first = argument(1);
  in_a_row = argument(2);
  intercept_memory_calls(fail_the_nth);
}

CASE(nth_call_fails) {
  /* Only a failed mmap excuses a refusal: there is a way around each of the others. */
  use_every_tier(1, target == SYS_mmap);
  is_healed = true;
  use_every_tier(2, false);
  report("failed", failed);
}
