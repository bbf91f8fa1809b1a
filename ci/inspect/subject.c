/* A process to look into. It sets up its scenario, creates the file "ready", and carries on. */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define FUNCTION static __attribute__((noipa))

static void *volatile kept;

static void ready(void) {
  fclose(fopen("ready", "w"));
}

/* On a futex, which the sandbox allows. */
static void nap(void) {
  int word = 0;
  syscall(SYS_futex, &word, 0, 0, &(struct timespec){.tv_nsec = 1000000});
}

FUNCTION void churn(void) {
  for (int round = 0; round < 2000; round++) free(kept = malloc(100));
}

static inline __attribute__((always_inline)) void inlined_leak(void) {
  kept = malloc(1000); /* the guilty line */
}

FUNCTION void leak(void) {
  for (int round = 0; round < 20; round++) inlined_leak();
}

static void *work(void *unused) {
  pthread_setname_np(pthread_self(), "a \"b\\\033[2J");
  for (;; nap()) churn(), leak();
  return unused;
}

/* Many of its calls miss the cache, and each must count once. */
static void *idle(void *unused) {
  static void *blocks[10000];
  pthread_t thread;
  pthread_setname_np(pthread_self(), "idler");
  for (int index = 0; index < 10000; index++) blocks[index] = malloc(60000);
  for (int index = 0; index < 10000; index++) free(blocks[index]);
  pthread_create(&thread, NULL, work, NULL);
  ready();
  for (;;) pause();
  return unused;
}

static void busy(void) {
  pthread_t thread;
  kept = malloc(100 * MIB);
  pthread_create(&thread, NULL, idle, NULL);
}

/* Frees all but one in 64 of 32 MiB, which leaves free pages inside slabs. */
static void make_holes(void) {
  static char *blocks[32768];
  for (int index = 0; index < 32768; index++) blocks[index] = memset(malloc(1000), 1, 1000);
  for (int index = 0; index < 32768; index++) {
    if (index % 64) free(blocks[index]);
  }
}

/* Any call but those of docs/memory.md kills the process. */
static void enter_sandbox(void) {
#define ALLOW(name) \
  BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(madvise), ALLOW(futex), ALLOW(clock_gettime),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
  struct sock_fprog filter = {sizeof code / sizeof *code, code};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
    abort();
  }
}

int main(int argc, char **argv) {
  const char *scenario = argc > 1 ? argv[1] : "";
  /* Where Yama lets only ancestors attach. */
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
  if (!strcmp(scenario, "busy")) {
    busy();
    for (;;) pause();
  } else if (!strcmp(scenario, "headless")) {
    busy();
    pthread_exit(NULL);
  } else if (!strcmp(scenario, "asleep")) {
    /* Each SIGUSR1 wakes it, or sends it back to sleep. */
    sigset_t signals;
    int signal;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    make_holes();
    ready();
    while (!sigwait(&signals, &signal)) {
      while (sigtimedwait(&signals, NULL, &(struct timespec){.tv_nsec = 1000000}) < 0) churn(), leak();
    }
  } else if (!strcmp(scenario, "sandboxed")) {
    make_holes();
    ready();
    enter_sandbox();
    for (;; nap()) churn(), leak();
  } else if (!strcmp(scenario, "private")) {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    ready();
    pause();
  }
  return 2;
}
