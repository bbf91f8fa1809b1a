/* Keeps hakmem in a program that never names malloc. Without a reference, the linker leaves the
 * shared library out under --as-needed, and takes nothing from the archive. Linker options could
 * say the same, but CMake moves them away from the library, and cgo refuses them.
 *
 * libhakmem-anchor.a is a link to this object. Like glibc's libmcheck.a it is no archive, so `-l`
 * always links it. A constructor survives --gc-sections. */
#include <hakmem.h>

__attribute__((constructor)) static void keep_hakmem(void) { hakmem_version(); }
