/* hakmem's additions to <stdlib.h> and <malloc.h>. C99 and C++.
 * Every function may be called from any thread, and none from a signal handler.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef HAKMEM_H
#define HAKMEM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The heap in bytes. Blocks count with their whole slot, not the size asked for. */
typedef struct hakmem_stats {
  size_t live;     /* blocks that the program holds */
  size_t cached;   /* free blocks in thread caches and depots */
  size_t dirty;    /* free pages that have not gone back to the kernel */
  size_t resident; /* an upper bound: pages that may be in RAM, metadata included */
  size_t mapped;   /* address space, metadata included */
  size_t peak;     /* the most that live + cached has been; docs/statistics.md gives the error */
} hakmem_stats_t;

/* The slots of one bin. */
typedef struct hakmem_bin_stats {
  size_t size;      /* bytes in a slot */
  size_t alignment; /* of every block in the bin */
  size_t live;      /* slots that the program holds */
  size_t cached;    /* slots in thread caches and depots */
  size_t unused;    /* the other slots of the bin's slabs */
} hakmem_bin_stats_t;

/* The library's version, such as "0.1.0". */
const char *hakmem_version(void);

/* Gives every free page back to the kernel, like malloc_trim(0). Returns the bytes given back. */
size_t hakmem_trim(void);

/* Fills *stats. Exact while no other thread allocates or frees. */
void hakmem_get_stats(hakmem_stats_t *stats);

/* Fills up to `capacity` entries and returns the number of bins. `bins` may be NULL if
 * `capacity` is 0. */
size_t hakmem_get_bin_stats(hakmem_bin_stats_t *bins, size_t capacity);

/* Writes the object that HAKMEM_STATS=json prints. Like snprintf, it writes at most `size` bytes,
 * the closing NUL included, and returns the length of the whole text. */
size_t hakmem_stats_json(char *buffer, size_t size);

/* Writes the heap profile now. Returns 0, or an errno value: ENOTSUP if HAKMEM_HEAP_PROFILE is
 * not set, or the reason why the file could not be written. */
int hakmem_dump_heap_profile(void);

/* Starts the heap profiler, with an empty profile. If it runs already, this only sets the rate: the
 * mean number of bytes between samples. 1 records every allocation, and 0 means the default. */
void hakmem_start_heap_profile(size_t rate);

/* Stops sampling. The profile stays until the next start, and still follows its blocks' frees. */
void hakmem_stop_heap_profile(void);

/* Returns the heap profile as the bytes of a file for pprof, and puts their number in *size. Pass
 * them to free. Fails with NULL and errno: ENOTSUP if the profiler has never run, or ENOMEM. */
void *hakmem_get_heap_profile(size_t *size);

/* The bytes that the calling thread has asked for since it first called this. Frees do not lower
 * it, so the difference of two calls is what the code between them allocated. */
uint64_t hakmem_thread_allocated(void);

/* A private heap: blocks that are freed together. docs/heaps.md has the details.
 *
 * One thread at a time allocates from a heap, and it may be another each time. free, realloc and
 * malloc_usable_size take its blocks from any thread. realloc stays in the heap, and so counts as
 * allocating from it. */
typedef struct hakmem_heap hakmem_heap_t;

/* An empty heap, or NULL and ENOMEM. hakmem_heap_used never passes `limit`, unless that is 0. */
hakmem_heap_t *hakmem_heap_new(size_t limit);

/* Like their namesakes. A block that would pass the limit gives NULL and ENOMEM. */
void *hakmem_heap_malloc(hakmem_heap_t *heap, size_t size);
void *hakmem_heap_calloc(hakmem_heap_t *heap, size_t count, size_t size);
void *hakmem_heap_aligned_alloc(hakmem_heap_t *heap, size_t alignment, size_t size);

/* The bytes in the heap's live blocks, each with its whole slot. */
size_t hakmem_heap_used(const hakmem_heap_t *heap);

/* Both free every block, and the second the heap too, unless that is NULL. No other thread may be
 * using the heap or one of its blocks. */
void hakmem_heap_reset(hakmem_heap_t *heap);
void hakmem_heap_destroy(hakmem_heap_t *heap);

/* Takes any live block, or NULL. Returns it, or frees it and returns a copy in a fuller slab, with
 * the same usable size, alignment and heap. It never fails. */
void *hakmem_compact(void *block);

#ifdef __cplusplus
}
#endif

#endif
