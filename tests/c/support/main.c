/* Finds the case that the command line names, and runs it on the expected allocator. */
#include "test.h"

#include <stdarg.h>
#include <sys/resource.h>

extern const struct step *__start_test_steps[], *__stop_test_steps[];

static int argument_count;
static char **arguments;
static const char *expected_malloc;

static void print_line(int descriptor, const char *text, int length) {
  if (write(descriptor, text, (size_t)length) != length) _exit(2);
}

void fail(const char *file, int line, const char *format, ...) {
  char reason[400], text[600];
  va_list values;
  va_start(values, format);
  vsnprintf(reason, sizeof reason, format, values);
  va_end(values);
  print_line(2, text, snprintf(text, sizeof text, "%.100s:%d: expected %s\n", basename(file), line, reason));
  _exit(1);
}

void report(const char *name, size_t value) {
  char text[128];
  print_line(1, text, snprintf(text, sizeof text, "%.100s %zu\n", name, value));
}

const char *text_argument(int index) {
  COMPARE(index + 2, <, argument_count);
  return arguments[index + 2];
}

size_t argument(int index) { return strtoull(text_argument(index), NULL, 0); }

void *symbol(const char *name) {
  void *address = dlsym(RTLD_DEFAULT, name);
  if (!address) fail(__FILE__, __LINE__, "a symbol named %s", name);
  return address;
}

/* From libraries/first.c, where a case has it preloaded to hold hakmem's constructor back. */
bool first_library_has_started(void) __attribute__((weak));

static bool run_step(bool early) {
  for (const struct step **step = __start_test_steps; step < __stop_test_steps; step++) {
    if ((*step)->early == early && strcmp((*step)->name, arguments[1]) == 0) {
      (*step)->run();
      return true;
    }
  }
  return false;
}

static void before_constructors(int argc, char **argv, char **environment) {
  /* Not getenv: a case may leave `environ` unset. */
  const char *name = "TEST_MALLOC=";
  for (; *environment; environment++)
    if (strncmp(*environment, name, strlen(name)) == 0) expected_malloc = *environment + strlen(name);
  COMPARE(argc, >=, 2);
  argument_count = argc;
  arguments = argv;
  /* Many cases abort on purpose. */
  CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
#if __GLIBC_MINOR__ >= 34 /* Before that, libpthread starts first, to the same effect. */
  CHECK(!first_library_has_started || first_library_has_started());
#endif
  run_step(true);
}

__attribute__((used, section(".preinit_array"))) static void (*preinit)(int, char **, char **) =
    before_constructors;

/* ld.so only warns about a preload that it cannot use, and glibc would pass most cases. */
static void confirm_allocator(void) {
  Dl_info found;
  CHECK(expected_malloc && dladdr(symbol("malloc"), &found));
  if (!strstr(found.dli_fname, expected_malloc))
    fail(__FILE__, __LINE__, "malloc from %s, but it is from %s", expected_malloc, found.dli_fname);
}

int main(void) {
  confirm_allocator();
  if (!run_step(false)) fail(__FILE__, __LINE__, "a case named %s", arguments[1]);
  return 0;
}
