/* Seeded random numbers at the cost of one multiplication (the wyrand construction). */
#ifndef RANDOM_H
#define RANDOM_H

#include <stdint.h>

static inline uint64_t next_random(uint64_t *state) {
  *state += 0xa0761d6478bd642f;
  __uint128_t product = (__uint128_t)*state * (*state ^ 0xe7037ed1a0b428db);
  return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* An index below `count`, from the upper half of `random` and without a division. */
static inline uint32_t pick_index(uint64_t random, uint32_t count) {
  return (uint32_t)(((random >> 32) * count) >> 32);
}

#endif
