/* What a setting promises a process. */
#include "support/test.h"

#include <signal.h>

/* Leaves without exit handlers, so that only the signal can have caused a profile. */
CASE(raise_usr2) {
  report("pid", (size_t)getpid());
  CHECK(raise(SIGUSR2) == 0);
  for (int i = 0; i < 10000; i++) free(must(malloc(100)));
  _exit(0);
}
