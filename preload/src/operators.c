/* The slow half of C++'s operators. It is C so that no exception has to cross a Rust frame.
 *
 * hakmem serves new and delete itself only where that cannot be told from the C++ runtime's own
 * versions, which call malloc and free. Everywhere else, and when memory runs out, a call goes on
 * to the definition that hakmem's export displaced. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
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

extern HIDDEN const char __ehdr_start[], _etext[];
/* std::get_new_handler, which is null unless the program starts with a C++ runtime. */
extern void _ZSt15get_new_handlerv(void) __attribute__((weak));
extern void *__libc_memalign(size_t, size_t);

static void *object_at(const void *address) {
  Dl_info info;
  return dladdr(address, &info) ? info.dli_fbase : NULL;
}

/* A program that is not position-independent stands in for a function whose address it takes,
 * with a stub that it lists as undefined. */
static bool leads_here(const void *function) {
  Dl_info info;
  const Elf64_Sym *symbol;
  return (function >= (void *)__ehdr_start && function < (void *)_etext) ||
         (dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
          symbol->st_shndx == SHN_UNDEF);
}

HIDDEN bool hakmem_may_serve_operators(void) {
  if (!leads_here(malloc) || !leads_here(free)) return false;
  for (size_t i = 0; i < sizeof bases / sizeof *bases; i++)
    if (!leads_here(bases[i].bound)) return false;
  /* A library may have replaced the operators too, and counts on being called. */
  return !_ZSt15get_new_handlerv ||
         object_at(dlsym(RTLD_NEXT, "_Znwm")) == object_at(_ZSt15get_new_handlerv);
}

static operator_function *find_displaced(const char *name, const void *caller) {
  void *found = dlsym(RTLD_NEXT, name), *library;
  Dl_info info;
  /* A plugin's C++ runtime is visible only through the plugin, which then stays loaded. */
  if (!found && dladdr(caller, &info) && (library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)))
    found = dlsym(library, name);
  return object_at(found) == __ehdr_start ? NULL : found;
}

/* The linker leaves the C++ runtime out of a program that needs only its operators. This does what
 * the runtime's would, except that nothing can be thrown. */
static void *without_runtime(size_t first, size_t alignment, const struct form *form) {
  size_t index = 4 * allocates(form) + 2 * form->aligned + is_array(form);
  bool is_base = !strcmp(form->name, bases[index].name);
  /* A nothrow form must survive the failure of ours. */
  if (!is_base && allocates(form) && leads_here(bases[index].bound) &&
      leads_here(bases[index & ~1].bound))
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
                                  bool serving) {
  void *block;
  if (serving && allocates(form) && (block = __libc_memalign(form->aligned ? second : 1, first)))
    return block;
  operator_function *displaced = __atomic_load_n(&form->displaced, __ATOMIC_RELAXED);
  if (!displaced) {
    displaced = find_displaced(form->name, __builtin_return_address(0));
    __atomic_store_n(&form->displaced, displaced ? displaced : NO_RUNTIME, __ATOMIC_RELAXED);
  }
  if (displaced && displaced != NO_RUNTIME) return displaced(first, second, third);
  return without_runtime(first, !form->aligned ? 1 : is_sized(form) ? third : second, form);
}
