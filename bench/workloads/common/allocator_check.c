/* ld.so only warns about a preload that it cannot load, so without this check a typing mistake
 * would give glibc's figure under another allocator's name. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "harness.h"

/* The loaded object whose definition of `symbol` wins, or all zeros. */
static Dl_info definer(const char *symbol) {
  Dl_info object;
  void *address = dlsym(RTLD_DEFAULT, symbol);
  return address && dladdr(address, &object) ? object : (Dl_info){0};
}

static bool malloc_comes_with(const char *symbol) {
  return definer("malloc").dli_fbase == definer(symbol).dli_fbase;
}

bool malloc_is_hakmem(void) { return malloc_comes_with("hakmem_version"); }

static bool malloc_comes_from(const char *library) {
  const char *actual = definer("malloc").dli_fname;
  /* ld.so searches its path for a name without a slash. */
  if (!strchr(library, '/') && strcmp(library, basename(actual)) == 0) return true;
  struct stat wanted, found;
  return stat(library, &wanted) == 0 && stat(actual, &found) == 0 &&
         wanted.st_dev == found.st_dev && wanted.st_ino == found.st_ino;
}

static const char PRELOAD_SEPARATORS[] = ": ";

static bool malloc_comes_from_one_of(const char *preloads) {
  while (*(preloads += strspn(preloads, PRELOAD_SEPARATORS))) {
    char library[PATH_MAX];
    size_t length = strcspn(preloads, PRELOAD_SEPARATORS);
    snprintf(library, sizeof library, "%.*s", (int)length, preloads);
    if (malloc_comes_from(library)) return true;
    preloads += length;
  }
  return false;
}

static void require(bool satisfied, const char *wanted) {
  if (!satisfied)
    fail("refusing to measure: malloc comes from %s, not from %s", definer("malloc").dli_fname,
         wanted);
}

void require_allocator(bool linked_to_hakmem) {
  const char *named = getenv("BENCH_ALLOCATOR");
  const char *preloads = getenv("LD_PRELOAD");
  if (named && strcasecmp(named, "glibc") == 0)
    require(malloc_comes_with("gnu_get_libc_version"), named);
  else if (named && *named)
    require(malloc_comes_from(named), named);
  else if (linked_to_hakmem)
    require(malloc_is_hakmem(), "hakmem");
  else if (preloads && preloads[strspn(preloads, PRELOAD_SEPARATORS)])
    require(malloc_comes_from_one_of(preloads), preloads);
}
