/* The process's first allocation, made where an allocator can rely on the least. */
#include "support/test.h"

static void *do_some_work(void *unused) {
  use_every_tier(1, false);
  return unused;
}

static void work(void) { do_some_work(NULL); }

static void check_the_heap_works(void) {
  work();
  join(start_thread(do_some_work, NULL));
  run_in_child(work);
}

static void nothing(void) {}

#define FIRST_CALL(name)                  \
  CASE(name) { check_the_heap_works(); }  \
  EARLY(name)

FIRST_CALL(first_call_from_preinit_array) { work(); }

FIRST_CALL(first_call_from_the_loader) { must(dlopen("libm.so.6", RTLD_NOW)); }

/* glibc has static room for the first few dozen handlers, then allocates under its lock. */
FIRST_CALL(first_call_inside_atexit) {
  for (int i = 0; i < 100; i++) COMPARE(atexit(nothing), ==, 0);
}

FIRST_CALL(first_call_inside_pthread_atfork) {
  for (int i = 0; i < 100; i++) COMPARE(pthread_atfork(nothing, nothing, nothing), ==, 0);
}

FIRST_CALL(first_call_inside_setenv) { COMPARE(setenv("NAME", "value", 1), ==, 0); }

/* For any key past the 32nd, pthread_setspecific allocates. */
FIRST_CALL(first_call_after_40_pthread_keys) {
  pthread_key_t key;
  for (int i = 0; i < 40; i++) COMPARE(pthread_key_create(&key, NULL), ==, 0);
  free(must(malloc(1)));
}

CASE(plain_start) { check_the_heap_works(); }
