/* The slow half of C++'s operators. It is C so that no exception has to cross a Rust frame.
 *
 * hakmem serves new and delete itself only where that cannot be told from the C++ runtime's own
 * versions, which call malloc and free. Everywhere else, and when memory runs out, a call goes on
 * to the definition that hakmem's export displaced. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))

/* Every operator takes up to three words. The ones that it does not take are ignored. */
typedef void *operator_function(size_t, size_t, size_t);

/* `Form` in operators.rs. The rest is read from the mangled name. */
struct form {
  const char *name;
  operator_function *displaced;
  bool aligned;
};

/* `Context` in operators.rs. */
struct context {
  _Atomic bool serving;
  bool (*is_taken)(const char *name);
  operator_function *(*past_allocators)(void *function, const char *name);
};

/* In `displaced`: the search has found nothing. */
#define NO_RUNTIME ((operator_function *)1)

static bool allocates(const struct form *form) { return form->name[2] == 'n'; }
static bool is_array(const struct form *form) { return form->name[3] == 'a'; }
static bool is_sized(const struct form *form) { return strstr(form->name, "Pvm"); }

/* The forms that the standard defines the others by, as the loader bound them: at index
 * 4 * allocates + 2 * aligned + is_array. */
#define EACH_BASE(X)                                                               \
  X(_ZdlPv) X(_ZdaPv) X(_ZdlPvSt11align_val_t) X(_ZdaPvSt11align_val_t) X(_Znwm) \
  X(_Znam) X(_ZnwmSt11align_val_t) X(_ZnamSt11align_val_t)
#define DECLARE(name) extern operator_function name;
#define LIST(name) {#name, name},
EACH_BASE(DECLARE)
static const struct {
  const char *name;
  operator_function *bound;
} bases[] = {EACH_BASE(LIST)};

extern HIDDEN const char __ehdr_start[];
extern void *__libc_memalign(size_t, size_t);

static operator_function *find_displaced(const char *name, const void *caller,
                                         const struct context *context) {
  void *found = dlsym(RTLD_NEXT, name), *library;
  Dl_info info;
  /* A plugin's C++ runtime is visible only through the plugin, which then stays loaded. */
  if (!found && dladdr(caller, &info) && (library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)))
    found = dlsym(library, name);
  if (dladdr(found, &info) && info.dli_fbase == __ehdr_start) return NULL;
  return context->past_allocators(found, name);
}

/* The linker leaves the C++ runtime out of a program that needs only its operators. This does what
 * the runtime's would, except that nothing can be thrown. */
static void *without_runtime(size_t first, size_t alignment, const struct form *form,
                             const struct context *context) {
  size_t index = 4 * allocates(form) + 2 * form->aligned + is_array(form);
  bool is_base = !strcmp(form->name, bases[index].name);
  /* A nothrow form must survive the failure of ours. */
  if (!is_base && allocates(form) && !context->is_taken(bases[index].name) &&
      !context->is_taken(bases[index & ~1].name))
    return memalign(alignment, first);
  if (!is_base || is_array(form)) return bases[index - is_base].bound(first, alignment, 0);
  if (!allocates(form)) {
    free((void *)first);
    return NULL;
  }
  void *block = memalign(alignment, first);
  if (!block) abort();
  return block;
}

HIDDEN void *hakmem_operator_slow(size_t first, size_t second, size_t third, struct form *form,
                                  const struct context *context) {
  void *block;
  if (context->serving && allocates(form) &&
      (block = __libc_memalign(form->aligned ? second : 1, first)))
    return block;
  operator_function *displaced = __atomic_load_n(&form->displaced, __ATOMIC_RELAXED);
  if (!displaced) {
    displaced = find_displaced(form->name, __builtin_return_address(0), context);
    __atomic_store_n(&form->displaced, displaced ? displaced : NO_RUNTIME, __ATOMIC_RELAXED);
  }
  if (displaced && displaced != NO_RUNTIME) return displaced(first, second, third);
  return without_runtime(first, !form->aligned ? 1 : is_sized(form) ? third : second, form, context);
}
