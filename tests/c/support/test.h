/* What every test program shares. `program CASE [ARGUMENT...]` runs one case.
 * Nothing here calls malloc unless that is its purpose, so a case sees only its own calls. */
#ifndef TEST_H
#define TEST_H

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define TINY_MAX ((size_t)1039)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* main.c: cases, arguments and results */

struct step {
  const char *name;
  void (*run)(void);
  bool early;
};

#define STEP(name, function, early)                                            \
  static void function(void);                                                  \
  static const struct step function##_step = {name, function, early};          \
  __attribute__((used, section("test_steps"))) static const struct step        \
      *function##_entry = &function##_step;                                    \
  static void function(void)

#define CASE(name) STEP(#name, name, false)
/* The part of a case that runs from .preinit_array, before any library's constructor but that of
 * the one library that is marked to start first. That is hakmem, unless libraries/first.c is there. */
#define EARLY(name) STEP(#name, name##_early, true)

__attribute__((noreturn, format(printf, 3, 4))) void fail(const char *file, int line,
                                                          const char *format, ...);

#define CHECK(condition) \
  ((condition) ? (void)0 : fail(__FILE__, __LINE__, "%s (errno %d)", #condition, errno))

#define COMPARE(left, relation, right)                                               \
  do {                                                                               \
    long long left_ = (long long)(left), right_ = (long long)(right);                \
    if (!(left_ relation right_))                                                    \
      fail(__FILE__, __LINE__, "%s %s %s, but they are %lld and %lld", #left,        \
           #relation, #right, left_, right_);                                        \
  } while (0)

const char *text_argument(int index);
size_t argument(int index);
/* Prints a figure for the harness to judge. */
void report(const char *name, size_t value);
/* The address of a function that glibc's headers or libraries may lack. */
void *symbol(const char *name);

/* blocks.c: making and checking blocks */

/* Sizes on both sides of every boundary between tiers. */
extern const size_t tier_sizes[12];
#define FOR_EACH_TIER_SIZE(size) \
  for (size_t i_ = 0, size; i_ < LENGTH(tier_sizes) && (size = tier_sizes[i_]); i_++)

/* Fails on NULL. It also hides from the compiler where the pointer came from. */
void *must(void *block);
bool is_aligned(const void *block, size_t alignment);
uint64_t next_random(uint64_t *state);
/* A size from min to max, with every power of two about equally likely. */
size_t random_size(uint64_t *state, size_t min, size_t max);
void shuffle(void **blocks, size_t count, uint64_t seed);

/* Writes a pattern: on every byte of a small block, and on both ends and samples of a big one.
 * The pattern of seed 0 is all zeros. */
void fill(void *block, size_t size, uint32_t seed);
/* Whether the first `kept` bytes of what fill(block, size, seed) wrote are there. */
bool keeps(const void *block, size_t size, size_t kept, uint32_t seed);
bool holds(const void *block, size_t size, uint32_t seed);
/* A new block with every page written. */
void *touched(size_t size);
/* A resident array of NULL pointers outside the heap. */
void **pointer_table(size_t count);
void **allocate_all(size_t count, size_t size);
void free_all(void **blocks, size_t count);
/* Fails if two of the blocks overlap. Sorts them. */
void check_disjoint(void **blocks, size_t count, size_t size);

/* process.c: threads, children and what /proc says */

typedef void *thread_body(void *);
pthread_t start_thread(thread_body *body, void *input);
void *join(pthread_t thread);
/* Runs `count` threads at once, each given its index, and waits for them. */
void run_threads(size_t count, thread_body *body);
__attribute__((noreturn)) void sleep_for_good(void);
/* Forks, runs `body` in the child, and fails unless that ends well. */
void run_in_child(void (*body)(void));

size_t status_field(const char *name);
/* Anonymous memory in RAM, in bytes. */
long resident(void);
long resident_in_huge_pages(void);
/* What MADV_FREE has offered. */
long offered_to_the_kernel(void);
long peak_resident(void);
long page_faults(void);

/* workload.c */

/* Allocates, resizes, checks and frees blocks of every tier. With `may_fail`, a request may be
 * refused with ENOMEM. */
void use_every_tier(uint32_t seed, bool may_fail);
/* A quick round of tiny, mid and large blocks that reaches the shared parts of the heap. */
void churn(uint64_t *random);
/* Starts threads that call churn until the process ends. */
void churn_in_background(size_t threads);

#ifdef __cplusplus
}
#endif

#endif
