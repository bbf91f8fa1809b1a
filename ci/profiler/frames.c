/* Allocates below each kind of frame, and prints a pattern for each stack of the profile. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define FUNCTION static __attribute__((noipa))

/* Each stack is known by the size of its block. */
static size_t size = 100000;
static void *volatile kept;

static void expect(const char *callers) {
  printf("%zuB (nest )+leaf %s\n", ++size, callers);
}

/* The depth keeps apart the stacks of a loop's rounds. */
FUNCTION void nest(size_t depth) {
  depth ? nest(depth - 1) : (void)(kept = malloc(size));
}

FUNCTION void leaf(void) {
  nest(size % 100);
}

FUNCTION void big_frame(void) {
  volatile char frame[300000];
  frame[0] = 0;
  leaf();
}

FUNCTION void variable_frame(size_t len) {
  kept = alloca(len);
  big_frame();
}

FUNCTION void realigned_frame(size_t len) {
  _Alignas(256) char aligned[256];
  kept = aligned;
  kept = alloca(len);
  variable_frame(len);
}

FUNCTION int compare(const void *a, const void *b) {
  leaf();
  return a < b;
}

FUNCTION void handler(int signal) {
  (void)signal;
  leaf();
}

FUNCTION void *thread(void *unused) {
  leaf();
  return unused;
}

FUNCTION void coroutine(void) {
  leaf();
}

/* Calls its argument. Its rule says that the caller's frame is where the second argument points. */
void wrong_rule(void (*)(void), void *);
#ifdef __x86_64__
#define CALL "push %rbp; mov %rsi, %rbp; .cfi_def_cfa %rbp, 16; call *%rdi; pop %rbp; ret"
#else
#define CALL \
  "stp x29, x30, [sp, -16]!; mov x29, x1; .cfi_def_cfa x29, 16; .cfi_offset x30, -8;" \
  "blr x0; ldp x29, x30, [sp], 16; ret"
#endif
__asm__(".pushsection .text; .p2align 2; .globl wrong_rule; .type wrong_rule, %function;"
        "wrong_rule: .cfi_startproc;" CALL ";"
        ".cfi_endproc; .size wrong_rule, . - wrong_rule; .popsection");

static char *map(int protection) {
  return mmap(NULL, 1 << 20, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(void) {
  expect("big_frame variable_frame realigned_frame main ");
  realigned_frame(1000);

  expect("compare .*qsort.* main ");
  qsort((char[2]){0}, 2, 1, compare);

  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
  for (int round = 0; round < 2; round++) {
    expect("handler .*(raise|gsignal) main ");
    raise(SIGUSR1);
    sigaltstack(&(stack_t){.ss_sp = map(PROT_READ | PROT_WRITE), .ss_size = 1 << 20}, NULL);
  }

  pthread_t id;
  expect("thread [^ ]+ [^ ]+ $");
  pthread_create(&id, NULL, thread, NULL);
  pthread_join(id, NULL);

  static ucontext_t back, context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = map(PROT_READ | PROT_WRITE), .ss_size = 1 << 20};
  context.uc_link = &back;
  makecontext(&context, coroutine, 0);
  expect("coroutine ");
  swapcontext(&back, &context);

  void *nowhere[] = {NULL, map(PROT_NONE), (char *)&id + 1, (void *)-8, (void *)(1ul << 63)};
  for (int index = 0; index < 5; index++) {
    expect("wrong_rule $");
    wrong_rule(leaf, nowhere[index]);
  }

  char *compiled = memcpy(map(PROT_READ | PROT_WRITE | PROT_EXEC), (void *)wrong_rule, 32);
  __builtin___clear_cache(compiled, compiled + 32);
  expect("\\[anonymous\\] $");
  ((void (*)(void (*)(void), void *))compiled)(leaf, NULL);

  /* The second takes the place of the first. */
  void *plugin = NULL;
  for (int round = 0; round < 2; round++) {
    if (plugin) dlclose(plugin);
    plugin = dlopen(round ? "./plugin400.so" : "./plugin200.so", RTLD_NOW);
    void (*in_plugin)(void (*)(void)) = dlsym(plugin, "in_plugin");
    expect(round ? "in_plugin main " : "[^ ]+ main ");
    in_plugin(leaf);
  }
}
