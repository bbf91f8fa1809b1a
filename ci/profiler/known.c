/* Allocates known amounts from static functions. Each scenario prints what its profile should
 * say, as lines of "FUNCTION LIVE_BYTES TOTAL_BYTES". */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hakmem.h"

#define MIB ((size_t)1 << 20)
#define CHECK(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), _exit(1)))

/* Weak, because the library is preloaded. */
#pragma weak hakmem_dump_heap_profile

/* Defines NAME(size, count), which makes `count` blocks and frees the later half. */
#define SITE(name, allocation)                                                   \
  static __attribute__((noipa)) void name(size_t size, size_t count) {           \
    for (size_t index = 0; index < count; index++) {                             \
      void *block = allocation;                                                  \
      CHECK(block);                                                              \
      if (index >= count / 2) free(block);                                       \
    }                                                                            \
  }

SITE(small, malloc(size))
SITE(mid, malloc(size))
SITE(just_under_the_rate, malloc(size))
SITE(large, malloc(size))
SITE(huge, malloc(size))
SITE(zeroed, calloc(1, size))
SITE(aligned, aligned_alloc(256, size))
SITE(in_threads, malloc(size))
SITE(in_short_threads, malloc(size))
SITE(in_parent, malloc(size))
SITE(in_child, malloc(size))
SITE(before_dump, malloc(size))
SITE(after_dump, malloc(size))

static void expect(const char *function, size_t live, size_t total) {
  printf("%s %zu %zu\n", function, live, total);
  fflush(stdout);
}

#define RUN(site, size, count) \
  (site(size, count), expect(#site, (size_t)(size) * (count) / 2, (size_t)(size) * (count)))

/* A resize counts as a free and an allocation. */
static __attribute__((noipa)) void regrown(size_t count) {
  size_t live = 0, total = 0;
  while (count--) {
    void *block = NULL;
    size_t size = 16;
    for (; size < (count % 64 ? MIB / 8 : 4 * MIB); total += size) {
      block = realloc(block, size *= 4);
      CHECK(block);
    }
    live += size;
  }
  expect("regrown", live, total);
}

static __attribute__((noipa)) void *handed_over(void *size) {
  void *volatile block = malloc((size_t)size);
  return block;
}

static void *long_thread(void *size) {
  in_threads(400, 100000);
  return handed_over(size);
}

static void *short_thread(void *size) {
  in_short_threads(20000, 20);
  return handed_over(size);
}

/* Runs threads eight at a time. Each returns a block of `size` bytes, which is freed here. */
static void run_threads(void *(*work)(void *), size_t batches, size_t size) {
  while (batches--) {
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void *)size));
    for (int i = 0; i < 8; i++) {
      void *block;
      CHECK(!pthread_join(threads[i], &block));
      free(block);
    }
  }
}

/* The amounts are big enough that a tenth is several standard errors of the sampling. */
static void sizes(void) {
  RUN(small, 100, 4000000);
  RUN(mid, 9000, 60000);
  RUN(just_under_the_rate, 400000, 2000);
  RUN(large, 3 * MIB, 20);
  RUN(huge, 40 * MIB, 4);
  RUN(zeroed, 700, 600000);
  RUN(aligned, 2048, 200000);
  regrown(3000);
}

/* Tiny blocks are sampled by counting calls. Each site has its place in a cycle whose length
 * divides the tick's. */
static void cycles(void) {
  enum { ROUNDS = 200000 };
  for (int round = 0; round < ROUNDS; round++) {
    small(900, 2);
    zeroed(1000, 2);
    aligned(768, 2);
    mid(1039, 2);
  }
  expect("small", 900L * ROUNDS, 1800L * ROUNDS);
  expect("zeroed", 1000L * ROUNDS, 2000L * ROUNDS);
  expect("aligned", 768L * ROUNDS, 1536L * ROUNDS);
  expect("mid", 1039L * ROUNDS, 2078L * ROUNDS);
}

static void threads(void) {
  run_threads(long_thread, 2, 200000);
  run_threads(short_thread, 750, 200000);
  expect("in_threads", 16 * 400 * 100000 / 2, 16 * 400 * 100000);
  expect("in_short_threads", 6000 * 20000L * 20 / 2, 6000 * 20000L * 20);
  expect("handed_over", 0, 6016 * 200000);
}

/* For a rate of one byte, or one near the size of a tiny block. */
static void few(void) {
  RUN(small, 24, 20000);
  for (int round = 0; round < 40000; round++) {
    zeroed(60, 2);
    mid(600, 2);
  }
  expect("zeroed", 60 * 40000, 60 * 80000);
  expect("mid", 600 * 40000, 600 * 80000);
}

static void forks(void) {
  in_parent(MIB, 8);
  pid_t child = fork();
  if (child == 0) {
    in_child(MIB, 4);
    exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  printf("%d %d\n", getpid(), child);
}

static void *dump(void *error) {
  *(int *)error = hakmem_dump_heap_profile();
  return NULL;
}

/* These two leave without the dump at exit, which would replace theirs. */
static void dump_by_call(void) {
  RUN(before_dump, MIB, 6);
  int error;
  pthread_t thread;
  pthread_attr_t smallest_stack;
  pthread_attr_init(&smallest_stack);
  CHECK(!pthread_attr_setstacksize(&smallest_stack, PTHREAD_STACK_MIN));
  CHECK(!pthread_create(&thread, &smallest_stack, dump, &error) && !pthread_join(thread, NULL));
  after_dump(MIB, 6);
  expect("after_dump", 0, 0);
  _exit(error);
}

static void dump_by_signal(void) {
  char path[4096];
  snprintf(path, sizeof path, "%s.%d", getenv("HAKMEM_HEAP_PROFILE"), getpid());
  RUN(before_dump, MIB, 6);
  expect("after_dump", 0, 0);
  free(malloc(8));
  raise(SIGUSR2);
  CHECK(access(path, F_OK) != 0);
  errno = EDOM;
  free(malloc(8));
  CHECK(errno == EDOM && access(path, F_OK) == 0);
  after_dump(MIB, 6);
  _exit(0);
}

static void *load_and_unload(void *unused) {
  for (int round = 0; round < 100; round++) {
    void *library = dlopen("libm.so.6", RTLD_NOW);
    CHECK(library && !dlclose(library));
    CHECK(round % 20 || !hakmem_dump_heap_profile());
  }
  return unused;
}

/* The first allocation of the process is inside dlopen. */
static void loader_and_forks(void) {
  load_and_unload(NULL);
  pthread_t loaders[2];
  for (int i = 0; i < 2; i++) CHECK(!pthread_create(&loaders[i], NULL, load_and_unload, NULL));
  for (int round = 0; round < 30; round++) {
    pid_t child = fork();
    if (child == 0) {
      in_child(100, 100);
      _exit(hakmem_dump_heap_profile());
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  for (int i = 0; i < 2; i++) CHECK(!pthread_join(loaders[i], NULL));
}

int main(int argc, char **argv) {
#define SCENARIO(name) \
  if (argc == 2 && !strcmp(argv[1], #name)) return name(), 0;
  SCENARIO(sizes)
  SCENARIO(cycles)
  SCENARIO(threads)
  SCENARIO(few)
  SCENARIO(forks)
  SCENARIO(dump_by_call)
  SCENARIO(dump_by_signal)
  SCENARIO(loader_and_forks)
  return 2;
}
