/* For a static link, where the suite cannot ask the loader: libc's own calls, threads and fork
 * must all be on hakmem's heap. */
#include <assert.h>
#include <hakmem.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, BLOCKS = 1000, LENGTH = 100000 };

static size_t live(void) {
  hakmem_stats_t stats;
  hakmem_get_stats(&stats);
  return stats.live;
}

static void *work(void *rounds) {
  for (size_t round = 0; round < (size_t)rounds; round++) {
    size_t *blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++) *(blocks[i] = calloc(1, 8 + i * 3)) += i;
    for (size_t i = 0; i < BLOCKS; i++) {
      assert(*(blocks[i] = realloc(blocks[i], 8 + i * 5)) == i);
      free(blocks[i]);
    }
  }
  return NULL;
}

static void allocate_before_hakmems_constructor(void) { work((void *)1); }

__attribute__((used, section(".init_array.00001"))) static void (*first)(void) =
    allocate_before_hakmems_constructor;

int main(void) {
  static char text[LENGTH + 1];
  size_t before = live();
  char *volatile copy = strdup(memset(text, 'x', LENGTH));
  assert(live() - before > LENGTH);
  free(copy);
  assert(live() == before);

  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) assert(!pthread_create(&threads[i], NULL, work, (void *)100));
  for (int i = 0, status; i < 20; i++) {
    if (fork() == 0) _exit(work((void *)1) != NULL);
    assert(wait(&status) > 0 && status == 0);
  }
  for (int i = 0; i < THREADS; i++) assert(!pthread_join(threads[i], NULL));
  return 0;
}
