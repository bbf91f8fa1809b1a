/* The Mixed benchmark: each step frees a random slot if it is full and fills it if it is empty.
 * LINKED_TO_HAKMEM marks the build that is linked to the library. SPLIT_SIZES draws half of the
 * sizes from classes C0-C3 and half from C7, the mix that the free split was designed for. */
#include <stdlib.h>
#include <sys/mman.h>

#include "common/harness.h"

#ifndef LINKED_TO_HAKMEM
#define LINKED_TO_HAKMEM false
#endif
#ifndef SPLIT_SIZES
#define SPLIT_SIZES false
#endif

enum { C3_MAX = 63, C7_MIN = 512, TINY_MAX = 1039, LIMIT = 1 << 30 };

struct mix {
  char **slots;
  uint32_t slot_count, min_size, max_size;
};

static inline uint32_t xorshift32(uint32_t x) {
  x ^= x << 13;
  x ^= x >> 17;
  return x ^ x << 5;
}

static inline uint32_t draw_size(struct mix mix, uint32_t random) {
  uint32_t min = mix.min_size, max = mix.max_size;
  if (SPLIT_SIZES) {
    /* Masks, because a branch here would tell the predictor the class before malloc runs. */
    uint32_t in_c7 = -(random >> 31);
    min = (C7_MIN & in_c7) | (min & ~in_c7);
    max = (max & in_c7) | (C3_MAX & ~in_c7);
  }
  return min + random % (max - min + 1);
}

/* Returns the generator's state, so that the timed steps go on where the warm-up ended. */
static uint32_t run_steps(struct mix mix, uint64_t steps, uint32_t random) {
  while (steps--) {
    random = xorshift32(random);
    char **slot = &mix.slots[random % mix.slot_count];
    if (*slot) {
      free(*slot);
      *slot = NULL;
    } else {
      *slot = malloc(draw_size(mix, random));
      if (!*slot) fail("out of memory");
      **slot = (char)random;
    }
  }
  return random;
}

int main(int argc, char **argv) {
  if (argc != 4 && argc != 6) fail("expected the arguments ITERS WS SEED [MIN MAX]");
  uint64_t steps = parse_number("ITERS", argv[1], 1, UINT64_MAX);
  struct mix mix = {.slot_count = parse_number("WS", argv[2], 1, LIMIT),
                    .min_size = SPLIT_SIZES ? 1 : 16,
                    .max_size = TINY_MAX};
  /* Zero is xorshift's fixed point. */
  uint32_t random = parse_number("SEED", argv[3], 1, UINT32_MAX);
  if (argc == 6) {
    mix.min_size = parse_number("MIN", argv[4], 1, SPLIT_SIZES ? C3_MAX : LIMIT);
    mix.max_size = parse_number("MAX", argv[5], SPLIT_SIZES ? C7_MIN : mix.min_size, LIMIT);
  }
  require_allocator(LINKED_TO_HAKMEM);

  /* Not from malloc: the do-nothing malloc has no memory to give. */
  mix.slots = mmap(NULL, mix.slot_count * sizeof *mix.slots, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mix.slots == MAP_FAILED) fail("no memory for %u slots", mix.slot_count);

  random = run_steps(mix, steps / 10, random);
  uint64_t start = now_ns();
  run_steps(mix, steps, random);
  uint64_t elapsed = now_ns() - start;

  for (uint32_t i = 0; i < mix.slot_count; i++) free(mix.slots[i]);
  report_throughput(steps, mix.slot_count, elapsed);
  return 0;
}
