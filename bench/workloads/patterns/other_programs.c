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

/* Passes the first `count` of OPERATIONS LIVE SEED MIN MAX. It allocates nothing, because Mixed
 * also runs on the do-nothing malloc. */
__attribute__((noreturn)) static void exec_sibling(const char *name, const struct row *row,
                                                   int count) {
  char self[PATH_MAX] = {0}, program[PATH_MAX], texts[5][16], *arguments[7] = {program};
  if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
    fail("cannot find this program: %s", strerror(errno));
  snprintf(program, sizeof program, "%s/%s", dirname(self), name);
  uint32_t numbers[] = {row->operations, row->live, SEED, row->min_size, row->max_size};
  for (int i = 0; i < count; i++) {
    snprintf(texts[i], sizeof texts[i], "%u", numbers[i]);
    arguments[i + 1] = texts[i];
  }
  execv(arguments[0], arguments);
  fail("cannot run %s: %s", arguments[0], strerror(errno));
}

uint64_t exec_mixed(const struct row *row) { exec_sibling("bench_random_mixed_system", row, 5); }

uint64_t exec_cpp_containers(const struct row *row) { exec_sibling("containers", row, 2); }

/* A Rust program gets hakmem as its global allocator, and any other through malloc. */
uint64_t exec_rust_collections(const struct row *row) {
  exec_sibling(malloc_is_hakmem() ? "collections_hakmem" : "collections_system", row, 2);
}
