/* What the test programs get from glibc and not from musl. ci/musl.sh links it into each. */
#include <dlfcn.h>
#include <stdint.h>

typedef void function(int, char **, char **);
extern function *__preinit_array_start[] __attribute__((visibility("hidden")));
extern function *__preinit_array_end[] __attribute__((visibility("hidden")));
extern char **environ;

/* musl does not run .preinit_array, and gives constructors no arguments. This runs the array as
 * glibc would, though only after the libraries' constructors. */
__attribute__((constructor(101))) static void run_preinit_array(void) {
  /* Below the environment, the kernel left argc, the arguments and a null. */
  int count = 0;
  while ((intptr_t)environ[-2 - count] != count) count++;
  for (function **entry = __preinit_array_start; entry < __preinit_array_end; entry++)
    (*entry)(count, environ - 1 - count, environ);
}

/* For a program that has replaced the functions without the underscores. */
unsigned long __getauxval(unsigned long type) {
  return ((unsigned long (*)(unsigned long))dlsym(RTLD_NEXT, "getauxval"))(type);
}

long __sysconf(int name) { return ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name); }
