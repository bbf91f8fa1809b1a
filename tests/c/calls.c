/* Known numbers of calls, for the counters and the settings to be judged by. */
#include "support/test.h"

#include <sys/auxv.h>

static void make_pairs(size_t size, size_t count) {
  for (size_t i = 0; i < count; i++) free(must(malloc(size)));
}

/* Arguments: a count, then eight sizes. The n-th size gets n times `count` malloc-free pairs. */
CASE(pairs_per_class) {
  for (int class = 0; class < 8; class++) make_pairs(argument(1 + class), argument(0) * (size_t)(class + 1));
}

static void **handed_over;

static void *free_a_share(void *index) {
  free_all(handed_over + (uintptr_t)index * argument(0), argument(0));
  make_pairs(400, argument(0));
  return NULL;
}

/* Four threads each free `count` C5 blocks of the main thread, and make as many C6 pairs. */
CASE(pairs_in_threads) {
  handed_over = allocate_all(4 * argument(0), 200);
  run_threads(4, free_a_share);
}

CASE(every_tier) { use_every_tier(1, false); }

CASE(one_pair) { make_pairs(100, 1); }

/* glibc ignores LD_PRELOAD in a secure process, so this case needs the program linked to hakmem.
 * An effective group unlike the real one makes the next exec secure, as a setgid file would. */
CASE(exec_as_setgid) {
  const gid_t nobody = 65534;
  CHECK(setegid(nobody) == 0);
  execv("/proc/self/exe", (char *[]){"calls", "secure_pair", NULL});
  fail(__FILE__, __LINE__, "exec to work (errno %d)", errno);
}

CASE(secure_pair) {
  CHECK(getauxval(AT_SECURE));
  report("usable", malloc_usable_size(must(malloc(16))));
}
