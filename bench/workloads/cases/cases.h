/* Ordinary programs on which an allocator can cost many times the time or memory that it should. */
#ifndef CASES_H
#define CASES_H

#include <string.h>

#include "../patterns/blocks.h"

#define KiB ((size_t)1 << 10)
#define MiB ((size_t)1 << 20)

struct test_case {
  const char *name, *unit;
  /* Returns the cost, of which less is better. */
  double (*run)(void);
};

/* Each ends with a case whose name is NULL. */
extern const struct test_case CLIFFS[], MEMORY_CASES[];

static inline char *new_written(size_t size) { return memset(checked(malloc(size)), MARK, size); }

/* Replaces random ones of 256 blocks of up to `max_size` bytes, and then frees them all. */
void churn(uint32_t max_size, uint32_t replacements, uint64_t seed);

/* Starts threads that call `work` with their number and then sleep for good. Returns when all have
 * done their work. */
void leave_sleepers(uint32_t count, void (*work)(uint64_t number));

#endif
