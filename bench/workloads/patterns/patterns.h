/* The rows of the suite, and the patterns that run them. */
#ifndef PATTERNS_H
#define PATTERNS_H

#include <stddef.h>
#include <stdint.h>

struct row;

/* Runs a row and returns the nanoseconds that its `operations` took. */
typedef uint64_t pattern(const struct row *row);

struct row {
  const char *name, *scale;
  pattern *run;
  uint32_t min_size, max_size;
  uint32_t live;       /* blocks held at once, by all threads together */
  uint32_t operations; /* blocks allocated, by all threads together, unless a run asks for more */
  uint32_t step;       /* what `operations` must be a multiple of */
  uint32_t threads;    /* the default; 0 for a pattern that starts none */
  uint32_t extra;      /* the pattern's own parameter, explained beside the pattern */
};

/* Ends with a row whose name is NULL. */
extern const struct row ROWS[];

pattern replace, replace_aligned, replace_buffers, replace_zeroed, trees, growing_realloc;
pattern inheritance, producer_consumer, short_threads, false_sharing;
pattern drift, latency;

/* These turn into another program, and do not return. */
pattern exec_mixed, exec_cpp_containers, exec_rust_collections;

#endif
