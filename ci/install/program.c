/* Checks that hakmem serves the program and libc, and that fork is safe among allocating threads. */
#define _POSIX_C_SOURCE 200809L
#include <assert.h>
#include <hakmem.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static size_t live(void) {
  hakmem_stats_t stats;
  hakmem_get_stats(&stats);
  return stats.live;
}

/* Large blocks take the page heap's lock, so without the fork handlers a child inherits it held. */
static void use_a_lock(void) {
  void *volatile block = malloc(1 << 20);
  assert(block);
  free(block);
}

static void *churn(void *unused) {
  for (;;) use_a_lock();
  return unused;
}

int main(void) {
  static char text[100000];
  size_t before = live();
  char *volatile copy = strdup(memset(text, 'x', sizeof text - 1));
  assert(live() >= before + sizeof text);
  free(copy);

  pthread_t thread;
  assert(pthread_create(&thread, NULL, churn, NULL) == 0);
  for (int round = 0; round < 200; round++) {
    pid_t child = fork();
    if (child == 0) {
      alarm(10);
      use_a_lock();
      _exit(0);
    }
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
  }
  puts(hakmem_version());
  return 0;
}
