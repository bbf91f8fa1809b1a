/* A long run whose sizes drift while the live bytes stay the same. Whatever peak RSS exceeds
 * those bytes by is fragmentation and overhead. */
#include <string.h>

#include "blocks.h"

enum { SIZE_WINDOW = SIZE_COUNT / 4 };

/* The blocks form no array but a queue through their own first bytes, so the harness adds nothing
 * to the RSS. */
struct block {
  struct block *next;
  size_t size;
};

/* Blocks die oldest first within a queue, and are dealt to the queues at random. */
struct generation {
  struct block *oldest, *newest;
  size_t bytes, budget;
};

static void shrink_to(struct generation *generation, size_t budget) {
  while (generation->bytes > budget) {
    struct block *block = generation->oldest;
    generation->oldest = block->next;
    generation->bytes -= block->size;
    free(block);
  }
}

static void add_block(struct generation *generation, size_t size) {
  struct block *block = memset(checked(malloc(size)), MARK, size);
  *block = (struct block){.size = size};
  *(generation->oldest ? &generation->newest->next : &generation->oldest) = block;
  generation->newest = block;
  generation->bytes += size;
  shrink_to(generation, generation->budget);
}

/* The window of sizes slides from the smallest to the largest and back, again and again. */
static uint32_t window_start(uint32_t phase) {
  enum { HALF_SWEEP = 8 };
  int distance_from_top = abs((int)(phase % (2 * HALF_SWEEP)) - HALF_SWEEP);
  return (HALF_SWEEP - distance_from_top) * (SIZE_COUNT - SIZE_WINDOW) / HALF_SWEEP;
}

/* `extra` is the live bytes, and each phase allocates as many again. They are split evenly between
 * generations of which each gets half as many blocks as the one before, and so keeps them twice as
 * long: survivors of old phases lie scattered among the dead. `operations` counts phases. */
uint64_t drift(const struct row *row) {
  enum { GENERATIONS = 8 };
  struct generation generations[GENERATIONS];
  for (int i = 0; i < GENERATIONS; i++)
    generations[i] = (struct generation){.budget = row->extra / GENERATIONS};

  uint64_t state = 1, start = now_ns();
  for (uint32_t phase = 0; phase < row->operations; phase++) {
    const uint32_t *window = sizes + window_start(phase);
    for (size_t allocated = 0, size; allocated < row->extra; allocated += size) {
      uint64_t random = next_random(&state);
      size = window[pick_index(random, SIZE_WINDOW)];
      add_block(&generations[__builtin_ctzll(random | 1 << (GENERATIONS - 1))], size);
    }
  }
  for (int i = 0; i < GENERATIONS; i++) shrink_to(&generations[i], 0);
  return now_ns() - start;
}
