/* Linked with -z initfirst. The loader runs only the last such library's constructor before the
 * program's .preinit_array, so when this follows hakmem in LD_PRELOAD, hakmem's waits its turn. */
#include <stdbool.h>

static bool started;

__attribute__((constructor)) static void start(void) { started = true; }

bool first_library_has_started(void) { return started; }
