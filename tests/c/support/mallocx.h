/* jemalloc's interface, for a program that gets it by LD_PRELOAD. */
#include <stddef.h>

#define MALLOCX_ALIGN(alignment) __builtin_ctzl(alignment)
#define MALLOCX_ZERO 0x40
#define MALLOCX_TCACHE_NONE (1 << 8)
#define MALLOCX_ARENA(index) (((int)(index) + 1) << 20)

#define WEAK __attribute__((weak))
WEAK void *mallocx(size_t size, int flags);
WEAK void *rallocx(void *block, size_t size, int flags);
WEAK size_t xallocx(void *block, size_t size, size_t extra, int flags);
WEAK size_t sallocx(const void *block, int flags);
WEAK void dallocx(void *block, int flags);
WEAK void sdallocx(void *block, size_t size, int flags);
WEAK size_t nallocx(size_t size, int flags);
WEAK int mallctl(const char *name, void *output, size_t *length, void *input, size_t input_length);
