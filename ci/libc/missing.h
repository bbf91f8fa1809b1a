/* What the test programs use and musl or an old glibc does not declare. The compilers of
 * ci/musl.sh and ci/old_glibc.sh include it first. The functions are weak, because a program gets
 * them from the preloaded library. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE 1
#endif
#include <malloc.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WEAK __attribute__((weak))
#define MALLINFO_FIELDS arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost

struct mallinfo2 {
  size_t MALLINFO_FIELDS;
};

#ifdef __GLIBC__

#define gettid() ((pid_t)syscall(SYS_gettid))

WEAK struct mallinfo2 mallinfo2(void);

#ifdef SHARED_OBJECT
/* A library opened with RTLD_DEEPBIND must reach glibc's figures, as it does on a newer one. */
static inline struct mallinfo2 widened(struct mallinfo it) {
  return (struct mallinfo2){(size_t)it.arena,    (size_t)it.ordblks,  (size_t)it.smblks,  (size_t)it.hblks,
                            (size_t)it.hblkhd,   (size_t)it.usmblks,  (size_t)it.fsmblks, (size_t)it.uordblks,
                            (size_t)it.fordblks, (size_t)it.keepcost};
}
#define mallinfo2() widened(mallinfo())
#endif

#else

struct mallinfo {
  int MALLINFO_FIELDS;
};

enum { M_TRIM_THRESHOLD = -1, M_MMAP_THRESHOLD = -3, M_PERTURB = -6, M_ARENA_MAX = -8 };

WEAK struct mallinfo mallinfo(void);
WEAK struct mallinfo2 mallinfo2(void);
WEAK int malloc_info(int, FILE *);
WEAK void malloc_stats(void);
WEAK int malloc_trim(size_t);
WEAK int mallopt(int, int);
WEAK void *pvalloc(size_t);

long __sysconf(int);

/* The cases that need it are skipped. */
#define RTLD_DEEPBIND 0

#endif
