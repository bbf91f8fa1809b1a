/* Threads, children, and what the kernel says about this process. */
#include "test.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

pthread_t start_thread(thread_body *body, void *input) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  /* Too small for a huge page, which would swamp the figures. */
  pthread_attr_setstacksize(&attributes, 256 * KIB);
  COMPARE(pthread_create(&thread, &attributes, body, input), ==, 0);
  pthread_attr_destroy(&attributes);
  return thread;
}

void *join(pthread_t thread) {
  void *result;
  COMPARE(pthread_join(thread, &result), ==, 0);
  return result;
}

void run_threads(size_t count, thread_body *body) {
  pthread_t threads[count];
  for (size_t i = 0; i < count; i++) threads[i] = start_thread(body, (void *)i);
  for (size_t i = 0; i < count; i++) join(threads[i]);
}

void sleep_for_good(void) {
  /* A futex wait, which every seccomp filter in these tests allows. */
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  pthread_mutex_lock(&mutex);
  for (;;) pthread_cond_wait(&never, &mutex);
}

void run_in_child(void (*body)(void)) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    body();
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  COMPARE(status, ==, 0);
}

static size_t proc_field(const char *path, const char *name) {
  char text[8192];
  int file = open(path, O_RDONLY);
  ssize_t length = read(file, text, sizeof text - 1);
  CHECK(length > 0);
  close(file);
  text[length] = '\0';
  return strtoull((char *)must(strstr(text, name)) + strlen(name), NULL, 10);
}

size_t status_field(const char *name) { return proc_field("/proc/self/status", name); }

long resident(void) { return (long)(proc_field("/proc/self/smaps_rollup", "Anonymous:") * KIB); }

long resident_in_huge_pages(void) {
  return (long)(proc_field("/proc/self/smaps_rollup", "AnonHugePages:") * KIB);
}

long peak_resident(void) { return (long)(status_field("VmHWM:") * KIB); }

long page_faults(void) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
  return usage.ru_minflt + usage.ru_majflt;
}

long offered_to_the_kernel(void) { return (long)(proc_field("/proc/self/smaps_rollup", "LazyFree:") * KIB); }
