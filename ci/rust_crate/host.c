/* Loads, uses and closes each plugin named, while threads that used it run on and end later. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4 };
static size_t (*work)(void);
static pthread_barrier_t step;

static void *use_plugin(void *unused) {
  pthread_barrier_wait(&step); /* loaded */
  work();
  pthread_barrier_wait(&step); /* used at once */
  /* The statistics are exact only while no other thread allocates. */
  static pthread_mutex_t alone = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&alone);
  assert(work() >= 1000 * 1000);
  pthread_mutex_unlock(&alone);
  pthread_barrier_wait(&step); /* used in turn */
  pthread_barrier_wait(&step); /* closed */
  return unused;
}

static void load_use_and_close(const char *path) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) assert(!pthread_create(&threads[i], NULL, use_plugin, NULL));
  void *plugin = dlopen(path, RTLD_NOW);
  assert(plugin && (work = dlsym(plugin, "plugin_work")));
  for (int i = 0; i < 3; i++) pthread_barrier_wait(&step);
  assert(!dlclose(plugin));
  pthread_barrier_wait(&step);
  for (int i = 0; i < THREADS; i++) assert(!pthread_join(threads[i], NULL));
}

int main(int argc, char **argv) {
  pthread_barrier_init(&step, NULL, THREADS + 1);
  for (int round = 0; round < 20; round++)
    for (int i = 1; i < argc; i++) load_use_and_close(argv[i]);
  /* The fork handlers must still be there. */
  if (fork() == 0) _exit(0);
  int status;
  assert(wait(&status) > 0 && status == 0);
  return 0;
}
