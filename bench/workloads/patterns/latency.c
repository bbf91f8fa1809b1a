/* The 99.99th percentile of the time of one call, while the heap swells and empties in waves. */
#include <stdio.h>

#include "blocks.h"

enum { BUCKET_NS = 10, BUCKETS = 100000, ONE_IN = 10000 };

static uint32_t histogram[BUCKETS];

static inline void record_since(uint64_t start) {
  uint64_t bucket = (now_ns() - start) / BUCKET_NS;
  histogram[bucket < BUCKETS ? bucket : BUCKETS - 1]++;
}

static uint64_t tail_ns(uint64_t calls) {
  uint32_t bucket = BUCKETS;
  for (uint64_t slower = 0; slower <= calls / ONE_IN;) slower += histogram[--bucket];
  return (uint64_t)(bucket + 1) * BUCKET_NS;
}

static void swell(char **slots, uint32_t count, uint64_t *state) {
  for (uint32_t i = 0; i < count; i++) {
    size_t size = pick_size(next_random(state));
    uint64_t start = now_ns();
    char *block = malloc(size);
    record_since(start);
    slots[i] = write_ends(checked(block), size);
  }
}

static void empty_in_random_order(char **slots, uint32_t count, uint64_t *state) {
  while (count) {
    char **slot = &slots[pick_index(next_random(state), count)], *block = *slot;
    *slot = slots[--count];
    uint64_t start = now_ns();
    free(block);
    record_since(start);
  }
}

/* Prints the percentile as its cost. */
uint64_t latency(const struct row *row) {
  char **slots = map_array(row->live, sizeof *slots);
  uint64_t state = 1, start = now_ns();
  for (uint32_t waves = row->operations / row->live; waves; waves--) {
    swell(slots, row->live, &state);
    empty_in_random_order(slots, row->live, &state);
  }
  uint64_t elapsed = now_ns() - start;
  printf("Cost = %llu ns\n", (unsigned long long)tail_ns(2 * (uint64_t)row->operations));
  return elapsed;
}
