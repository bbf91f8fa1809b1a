/* Rows that are programs of their own, beside this one. They take their sizes from the table too. */
#define _GNU_SOURCE
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "blocks.h"

enum { SEED = 1 };

/* Passes the first `count` of OPERATIONS LIVE SEED MIN MAX. */
__attribute__((noreturn)) static void exec_sibling(const char *name, const struct row *row,
                                                   int count) {
  char self[PATH_MAX], *arguments[7] = {0};
  if (!realpath("/proc/self/exe", self)) fail("cannot find this program: %s", strerror(errno));
  if (asprintf(&arguments[0], "%s/%s", dirname(self), name) < 0) fail("out of memory");
  uint32_t numbers[] = {row->operations, row->live, SEED, row->min_size, row->max_size};
  for (int i = 0; i < count; i++)
    if (asprintf(&arguments[i + 1], "%u", numbers[i]) < 0) fail("out of memory");
  execv(arguments[0], arguments);
  fail("cannot run %s: %s", arguments[0], strerror(errno));
}

uint64_t exec_mixed(const struct row *row) { exec_sibling("bench_random_mixed_system", row, 5); }

uint64_t exec_cpp_containers(const struct row *row) { exec_sibling("containers", row, 2); }

/* A Rust program gets hakmem as its global allocator, and any other through malloc. */
uint64_t exec_rust_collections(const struct row *row) {
  exec_sibling(malloc_is_hakmem() ? "collections_hakmem" : "collections_system", row, 2);
}
