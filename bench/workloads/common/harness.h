/* What every benchmark needs: the allocator check, arguments, the clock and the result line. */
#ifndef HARNESS_H
#define HARNESS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Ends the process unless malloc is the one asked for: the library that BENCH_ALLOCATOR names
 * (a path, or "glibc"); without that, hakmem if `linked_to_hakmem`, or else one of LD_PRELOAD. */
void require_allocator(bool linked_to_hakmem);
bool malloc_is_hakmem(void);

/* Prints one line on stderr and exits with status 2. */
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

/* Reads a decimal argument, or fails with a message that calls it `name`. */
uint64_t parse_number(const char *name, const char *text, uint64_t min, uint64_t max);

uint64_t now_ns(void);

pthread_t start_thread(void *(*body)(void *), void *argument);

/* A field such as "VmRSS:" of a file in /proc that counts in KiB. It allocates nothing. */
double mib_in(const char *path, const char *field);

/* Runs that mostly wait may overlap. If BENCH_TURNS names a file, only one of those that share it
 * is between these two calls at a time. Exiting also ends a turn. */
void take_turn(void);
void end_turn(void);

/* Prints the line that `hakmem compare` takes its figure from. */
void report_throughput(uint64_t operations, uint64_t working_set, uint64_t elapsed_ns);

#ifdef __cplusplus
}
#endif

#endif
