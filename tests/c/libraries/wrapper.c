/* A preload like fakeroot or a tracer: it wraps libc's functions, and allocates inside them. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/types.h>

static void *allocate_and_find(const char *name) {
  free(malloc(100));
  free(calloc(1, 400000));
  return dlsym(RTLD_NEXT, name);
}

#define WRAP(type, name, parameters, arguments) \
  type name parameters { return ((type(*) parameters)allocate_and_find(#name))arguments; }

#define WRAP_MMAP(name)                                                                      \
  WRAP(void *, name, (void *at, size_t size, int access, int flags, int file, off_t offset), \
       (at, size, access, flags, file, offset))

WRAP_MMAP(mmap)
WRAP_MMAP(mmap64)
WRAP(int, munmap, (void *at, size_t size), (at, size))
WRAP(int, madvise, (void *at, size_t size, int advice), (at, size, advice))
WRAP(int, open, (const char *path, int flags, mode_t mode), (path, flags, mode))
WRAP(int, open64, (const char *path, int flags, mode_t mode), (path, flags, mode))
WRAP(char *, getenv, (const char *name), (name))
WRAP(char *, secure_getenv, (const char *name), (name))
