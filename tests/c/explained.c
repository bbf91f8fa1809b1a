/* Bugs whose reports explain themselves, under DEBUG and guard pages. The functions that a report
 * must name have names of their own, and cannot be inlined or leave by a tail call. */
#include "support/api.h"
#include "support/test.h"
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define NAMED __attribute__((noipa))
#define STAY() __asm__ volatile("" ::: "memory")

NAMED static char *make_block(size_t size) {
  char *block = must(malloc(size));
  report("address", (uintptr_t)block);
  return block;
}

NAMED static void drop_block(void *block) { free(block); STAY(); }
NAMED static void drop_again(void *block) { free(block); STAY(); }
NAMED static void poke(volatile char *byte) { *byte = 1; }
NAMED static char peek(volatile char *byte) { return *byte; }

static char *freed_block(void) {
  char *block = make_block(argument(0));
  drop_block(block);
  return block;
}

/* Arguments, here and below: the size, and an offset. */
CASE(write_after_free) { poke(freed_block() + argument(1)); }

CASE(write_after_free_then_churn) {
  write_after_free();
  for (int i = 0; i < 5000; i++) free(must(malloc(argument(0))));
  report("survived", 1);
}

CASE(read_after_free) { peek(freed_block() + argument(1)); }
CASE(double_free) { drop_again(freed_block()); }
CASE(interior_free) { drop_again(make_block(argument(0)) + argument(1)); }
CASE(read_past_the_end) { peek(make_block(argument(0)) + argument(1)); }

/* Writes from the end of the block up to the offset. */
CASE(overrun) {
  char *block = make_block(argument(0));
  for (size_t at = argument(0); at <= argument(1); at++) poke(block + at);
  drop_again(block);
}

CASE(underrun) {
  char *block = make_block(argument(0));
  poke(block - argument(1));
  drop_again(block);
}

CASE(overrun_after_resizing) {
  char *block = must(realloc(must(malloc(argument(1))), argument(0)));
  report("address", (uintptr_t)block);
  poke(block + argument(0));
  drop_again(block);
}

/* The stacks differ only in a frame some way out, and have the same depth. */
NAMED static char *through_a_wrapper(void) { return must(must(malloc(argument(0)))); }
NAMED static char *innocent_caller(void) { return must(through_a_wrapper()); }
NAMED static char *guilty_caller(void) { return must(through_a_wrapper()); }

CASE(double_free_among_similar_stacks) {
  char *block = NULL;
  for (int i = 0; i < 100; i++) {
    free(block);
    free(innocent_caller());
    block = guilty_caller();
  }
  report("address", (uintptr_t)block);
  drop_block(block);
  drop_again(block);
}

static char *inherited;
static void poke_inherited(void) { poke(inherited + argument(1)); }

/* The child frees a block of its parent's, and writes to it. The parent dies as the child did. */
CASE(write_after_free_in_a_child) {
  inherited = make_block(argument(0));
  int status;
  if (fork() == 0) drop_block(inherited), poke_inherited(), exit(0);
  CHECK(wait(&status) > 0 && WIFSIGNALED(status));
  poke_inherited();
  free(inherited);
  raise(WTERMSIG(status));
}

/* The program's own handler. */

static sigjmp_buf recovery;
static char *forbidden;

static void recover(int signal) {
  CHECK(signal == SIGSEGV);
  siglongjmp(recovery, 1);
}

static void recover_with_info(int signal, siginfo_t *info, void *context) {
  sigset_t blocked;
  stack_t stack;
  CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigismember(&blocked, SIGUSR1));
  CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_ONSTACK);
  CHECK(context && info->si_addr == forbidden);
  recover(signal);
}

static void install_own_handler(void) {
  stack_t stack = {.ss_size = 16 * KIB};
  char *pages = mmap(NULL, 128 * KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  stack.ss_sp = pages + 64 * KIB;
  CHECK(mprotect(stack.ss_sp, stack.ss_size, PROT_READ | PROT_WRITE) == 0);
  struct sigaction action = {.sa_sigaction = recover_with_info, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  struct sigaction before;
  sigaddset(&action.sa_mask, SIGUSR1);
  CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGSEGV, &action, &before) == 0);
  CHECK(before.sa_handler == SIG_DFL);
}

static void fault_and_recover(void) {
  /* In a block, which the program may protect as it likes. */
  forbidden = must(valloc(1));
  CHECK(mprotect(forbidden, 1, PROT_NONE) == 0);
  for (volatile int i = 0; i < 3; i++)
    if (!sigsetjmp(recovery, 1)) poke(forbidden), fail(__FILE__, __LINE__, "a fault");
  report("recovered", 1);
}

CASE(a_later_handler) {
  struct sigaction now;
  install_own_handler();
  CHECK(sigaction(SIGSEGV, NULL, &now) == 0 && now.sa_sigaction == recover_with_info);
  fault_and_recover();
  write_after_free();
}

/* Before hakmem's constructor, if libraries/first.c is loaded. */
EARLY(an_earlier_handler) { install_own_handler(); }

CASE(an_earlier_handler) {
  fault_and_recover();
  write_after_free();
}

CASE(a_handler_set_by_signal) {
  CHECK(signal(SIGSEGV, recover) == SIG_DFL && signal(SIGSEGV, recover) == recover);
  fault_and_recover();
  write_after_free();
}

/* A JVM learns in this way whether an address is readable. */
CASE(a_read_that_the_handler_steps_over) {
  signal(SIGSEGV, recover);
  if (!sigsetjmp(recovery, 1)) read_after_free();
}

static void do_nothing(int signal) { (void)signal; }

CASE(a_read_that_the_handler_returns_to) {
  signal(SIGSEGV, do_nothing);
  read_after_free();
}

/* As Python's subprocess does. */
CASE(a_handler_that_a_vfork_child_resets) {
  install_own_handler();
  if (vfork() == 0) signal(SIGSEGV, SIG_DFL), _exit(0);
  fault_and_recover();
  write_after_free();
}

static void die_of_segv(void (*body)(void)) {
  int status;
  if (fork() == 0) setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), body(), _exit(0);
  CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void follow_null(void) { poke(NULL); }
static void send_segv(void) { raise(SIGSEGV); }
static void write_to_a_constant(void) { poke((char *)"constant"); }

CASE(other_faults_still_end_the_program) {
  die_of_segv(follow_null);
  die_of_segv(send_segv);
  die_of_segv(write_to_a_constant);
}

/* Bounds and figures. */

static size_t mapping_count(void) {
  FILE *maps = must(fopen("/proc/self/maps", "r"));
  size_t lines = 0;
  for (int byte; (byte = getc(maps)) != EOF;) lines += byte == '\n';
  fclose(maps);
  return lines;
}

/* Argument: the size. */
CASE(mappings_are_bounded) {
  void **blocks = allocate_all(20000, argument(0));
  for (size_t i = 0; i < 20000; i += 2) free(blocks[i]), blocks[i] = NULL;
  for (size_t i = 0; i < 20000; i += 2) blocks[i] = must(malloc(argument(0)));
  report("mappings", mapping_count());
  free_all(blocks, 20000);
}

/* Arguments: the size, and how many bytes to go through. */
CASE(what_is_held_is_bounded) {
  hakmem_stats_t before = heap_stats();
  for (size_t done = 0; done < argument(1); done += argument(0)) {
    void *block = touched(argument(0));
    if (done == 0) COMPARE(heap_stats().live, >=, before.live + argument(0));
    free(block);
    if (done == 0) COMPARE(heap_stats().live, ==, before.live);
  }
  COMPARE(heap_stats().live, ==, before.live);
  report("cached", heap_stats().cached);
  report("mapped", heap_stats().mapped);
  report("resident", (size_t)resident());
}

/* Under a hard limit of 48 MiB. */
CASE(held_blocks_make_way_for_live_ones) {
  for (size_t size = 100 * KIB; size < 40 * MIB; size += size / 2) free(must(malloc(size)));
  void *block = must(malloc(40 * MIB));
  CHECK(malloc(20 * MIB) == NULL);
  free(block);
}

/* Argument: the size. Only a fenced block has exactly that much room, if it is odd enough. */
CASE(count_fenced_blocks) {
  size_t fenced = 0;
  for (int i = 0; i < 200000; i++) {
    void *block = must(i % 2 ? malloc(argument(0)) : calloc(1, argument(0)));
    fenced += malloc_usable_size(block) == argument(0);
    free(block);
  }
  report("fenced", fenced);
}
