/* Libraries that come and go. Argument: the path of the library to open. */
#include "support/test.h"

#include <fcntl.h>
#include <sys/sendfile.h>

#define FUNCTION(library, type, name) ((type)must(dlsym(library, name)))

/* More modules than glibc's table of a thread's TLS blocks has spare room for. */
enum { COPIES = 40, USERS = 3, ROUNDS = 10, THREAD_LOCAL_SIZE = 3000 };
static void *copies[COPIES];
static pthread_barrier_t turn;

static char *thread_local_of(int copy) {
  return FUNCTION(copies[copy], char *(*)(void), "thread_local_block")();
}

/* The loader allocates each block at its first use, and grows the thread's table of them, in the
 * middle of an access to thread-local data. It frees those of closed libraries there too. */
static void *use_thread_locals(void *seed) {
  uint64_t random = (uintptr_t)seed;
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < COPIES; i++) {
      pthread_barrier_wait(&turn);
      churn(&random);
      CHECK(is_aligned(thread_local_of(i), 64) && holds(thread_local_of(i), THREAD_LOCAL_SIZE, 0));
      fill(thread_local_of(i), THREAD_LOCAL_SIZE, i + 1);
    }
    for (int i = 0; i < COPIES; i++) CHECK(holds(thread_local_of(i), THREAD_LOCAL_SIZE, i + 1));
    pthread_barrier_wait(&turn);
  }
  return NULL;
}

/* The loader opens a file only once, so each copy needs a file of its own. */
static void copy_library(char path[static 32]) {
  int original = open(text_argument(0), O_RDONLY), copy = memfd_create("plugin", 0);
  CHECK(sendfile(copy, original, NULL, GIB) > 0);
  close(original);
  snprintf(path, 32, "/proc/self/fd/%d", copy);
}

CASE(libraries_with_tls_come_and_go) {
  char paths[COPIES][32];
  pthread_t users[USERS];
  for (int i = 0; i < COPIES; i++) copy_library(paths[i]);
  pthread_barrier_init(&turn, NULL, USERS + 1);
  for (size_t i = 0; i < USERS; i++) users[i] = start_thread(use_thread_locals, (void *)i);
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < COPIES; i++) {
      copies[i] = must(dlopen(paths[i], RTLD_NOW));
      pthread_barrier_wait(&turn);
    }
    pthread_barrier_wait(&turn);
    for (int i = 0; i < COPIES; i++) COMPARE(dlclose(copies[i]), ==, 0);
  }
  for (size_t i = 0; i < USERS; i++) join(users[i]);
}

static void *use_then_outlive(void *allocator) {
  void *(*allocate)(size_t) = FUNCTION(allocator, void *(*)(size_t), "malloc");
  CHECK(allocate != malloc);
  FOR_EACH_TIER_SIZE(size) {
    void *block = must(allocate(size));
    fill(block, size, 1);
    FUNCTION(allocator, void (*)(void *), "free")(block);
  }
  pthread_barrier_wait(&turn);
  pthread_barrier_wait(&turn);
  return NULL;
}

static void exit_normally(void) { exit(0); }

/* A destructor, fork handler or exit handler left behind would jump into unmapped code. */
CASE(the_allocator_itself_comes_and_goes) {
  pthread_barrier_init(&turn, NULL, 2);
  for (int round = 0; round < 3; round++) {
    void *allocator = dlopen(text_argument(0), RTLD_NOW);
    if (!allocator) fail(__FILE__, __LINE__, "dlopen to work: %s", dlerror());
    pthread_t user = start_thread(use_then_outlive, allocator);
    pthread_barrier_wait(&turn);
    COMPARE(dlclose(allocator), ==, 0);
    pthread_barrier_wait(&turn);
    join(user);
    run_in_child(exit_normally);
  }
}

static void *take_over_blocks_of_glibc(void *plugin) {
  void *(*glibc_malloc)(size_t) = FUNCTION(plugin, void *(*)(size_t), "plugin_malloc");
  size_t (*glibc_usable_size)(void *) = FUNCTION(plugin, size_t(*)(void *), "plugin_usable_size");
  size_t (*glibc_in_use)(void) = FUNCTION(plugin, size_t(*)(void), "plugin_bytes_in_use");
  FOR_EACH_TIER_SIZE(size) {
    void *block = must(glibc_malloc(size));
    size_t before = glibc_in_use();
    COMPARE(before, >=, size);
    COMPARE(malloc_usable_size(block), ==, glibc_usable_size(block));
    fill(block, size, 2);
    block = must(realloc(block, 2 * size));
    CHECK(holds(block, size, 2));
    errno = EDOM;
    free(block);
    COMPARE(errno, ==, EDOM);
    /* Smaller blocks stay in glibc's thread cache, which it counts as in use. */
    if (size >= 20 * KIB) COMPARE(glibc_in_use(), <=, before - size / 2);
  }
  return NULL;
}

/* glibc serves the main thread from brk, other threads from arenas, and big blocks by mmap. */
CASE(blocks_of_glibc_go_back_to_glibc) {
  void *plugin = must(dlopen(text_argument(0), RTLD_NOW | RTLD_DEEPBIND));
  take_over_blocks_of_glibc(plugin);
  join(start_thread(take_over_blocks_of_glibc, plugin));
}

/* Arguments: also "stack" or "static". Once glibc has blocks, not every strange address is one. */
CASE(free_of_a_non_block_while_glibc_has_blocks) {
  static _Alignas(16) size_t in_data[8];
  _Alignas(16) size_t on_stack[8] = {0};
  size_t *words = strcmp(text_argument(1), "stack") == 0 ? on_stack : in_data;
  words[1] = 0x31; /* The size field of a small block, which glibc would accept. */
  void *plugin = must(dlopen(text_argument(0), RTLD_NOW | RTLD_DEEPBIND));
  free(must(FUNCTION(plugin, void *(*)(size_t), "plugin_malloc")(40)));
  report("address", (uintptr_t)&words[2]);
  free(must(&words[2]));
}

CASE(new_throws_in_a_cpp_plugin_of_a_c_program) {
  void *plugin = must(dlopen(text_argument(0), RTLD_NOW | RTLD_LOCAL));
  bool (*catches)(size_t) = FUNCTION(plugin, bool (*)(size_t), "catches_bad_alloc");
  FOR_EACH_TIER_SIZE(size) CHECK(!catches(size));
  CHECK(catches((size_t)1 << 58));
}

static void *open_plugin(int index) { return must(dlopen(text_argument(index), RTLD_LAZY | RTLD_LOCAL)); }

/* Arguments: a plugin with its own operators, and one without, which has a runtime of its own. */
CASE(a_cpp_plugin_of_a_c_program_keeps_its_own_operators) {
  void *own = open_plugin(0), *plain = open_plugin(1);
  volatile int *live = must(dlsym(own, "live_in_library")), before = *live;
  void *block = FUNCTION(own, void *(*)(void), "make_block")();
  void *text = FUNCTION(own, void *(*)(void), "make_string")();
  COMPARE(*live - before, ==, 3);
  CHECK(!FUNCTION(plain, bool (*)(size_t), "catches_bad_alloc")(100));
  FUNCTION(own, void (*)(void *), "drop_string")(text);
  FUNCTION(own, void (*)(void *), "drop_block")(block);
  COMPARE(*live, ==, before);
}

/* Arguments: two plugins, each with its own C++ runtime. */
CASE(each_cpp_runtime_calls_its_own_new_handler) {
  void *plugins[] = {open_plugin(0), open_plugin(1)};
  for (int turn = 0; turn < 4; turn++)
    COMPARE(FUNCTION(plugins[turn % 2], int (*)(void), "handler_calls")(), ==, 3);
}

static void *(*malloc_of_glibc)(size_t);

static void free_a_block_of_glibc(void) { free(must(malloc_of_glibc(100))); }

static void *keep_freeing_blocks_of_glibc(void *unused) {
  for (;;) free_a_block_of_glibc();
  return unused;
}

CASE(fork_while_another_thread_frees_blocks_of_glibc) {
  void *plugin = must(dlopen(text_argument(0), RTLD_NOW | RTLD_DEEPBIND));
  malloc_of_glibc = FUNCTION(plugin, void *(*)(size_t), "plugin_malloc");
  free_a_block_of_glibc();
  start_thread(keep_freeing_blocks_of_glibc, NULL);
  for (int i = 0; i < 200; i++) run_in_child(free_a_block_of_glibc);
}
