/* Seccomp filters that a case puts on its own process. The allocator makes raw system calls, so
 * wrapping libc's functions would not reach it. */
#ifndef KERNEL_H
#define KERNEL_H

#include <stddef.h>
#include <sys/syscall.h>

struct call {
  long number;
  unsigned long arguments[6];
};

/* Returns what the kernel would: a result, or minus an errno value. It runs on a bare thread, so
 * it must not allocate or use errno. */
typedef long call_handler(struct call call);

/* From now on `handler` answers mmap, munmap, mremap and madvise, for this thread and its future
 * threads. It allocates nothing, so an EARLY step sees the allocator's very first call. */
void intercept_memory_calls(call_handler *handler);
/* Makes the call for real. */
long perform(struct call call);

/* Kills the process when any thread makes one of these calls, or any but these. */
void forbid_calls(const long *numbers, size_t count);
void allow_only_calls(const long *numbers, size_t count);

#endif
