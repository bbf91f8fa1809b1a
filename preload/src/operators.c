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

#define HIDDEN __attribute__((visibility("hidden")))

/* Every operator takes up to three words. The ones that it does not take are ignored. */
typedef void *operator_function(size_t, size_t, size_t);

/* `Form` in operators.rs. */
struct form {
  const char *name;
  operator_function *displaced;
  bool allocates, aligned;
};

extern HIDDEN const char __ehdr_start[], _etext[];
/* The forms that the standard defines the others by, as the loader bound them. */
extern void _Znwm(void), _Znam(void), _ZdlPv(void), _ZdaPv(void), _ZnwmSt11align_val_t(void),
    _ZnamSt11align_val_t(void), _ZdlPvSt11align_val_t(void), _ZdaPvSt11align_val_t(void);
/* std::get_new_handler, which is null unless the program starts with a C++ runtime. */
extern void _ZSt15get_new_handlerv(void) __attribute__((weak));
extern void *__libc_memalign(size_t, size_t);



static void *object_at(const void *address) {
  Dl_info info;
  return dladdr(address, &info) ? info.dli_fbase : NULL;
}

/* A program that is not position-independent stands in for a function whose address it takes,
 * with a stub that it lists as undefined. */
static bool leads_here(const char *function) {
  Dl_info info;
  const Elf64_Sym *symbol;
  return (function >= __ehdr_start && function < _etext) ||
         (dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
          symbol->st_shndx == SHN_UNDEF);
}

HIDDEN bool hakmem_may_serve_operators(void) {
  const void *bound[] = {malloc, free, _Znwm, _Znam, _ZdlPv, _ZdaPv, _ZnwmSt11align_val_t,
                         _ZnamSt11align_val_t, _ZdlPvSt11align_val_t, _ZdaPvSt11align_val_t};
  for (size_t i = 0; i < sizeof bound / sizeof *bound; i++)
    if (!leads_here(bound[i])) return false;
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

HIDDEN void *hakmem_operator_slow(size_t first, size_t second, size_t third, struct form *form,
                                  bool serving) {
  void *block = NULL;
  if (serving && form->allocates && (block = __libc_memalign(form->aligned ? second : 1, first)))
    return block;
  operator_function *displaced = __atomic_load_n(&form->displaced, __ATOMIC_RELAXED);
  if (!displaced) {
    displaced = find_displaced(form->name, __builtin_return_address(0));
    __atomic_store_n(&form->displaced, displaced, __ATOMIC_RELAXED);
  }
  if (displaced) return displaced(first, second, third);
  /* The process has no C++ runtime, so nothing could be thrown or caught. */
  if (!form->allocates)
    free((void *)first);
  else if (!(block = memalign(form->aligned ? second : 1, first)))
    abort();
  return block;
}
