/* The parts of mallopt that programs rely on. With an argument of 0 a case makes no call of it, and
 * relies on the variable. */
#include "support/test.h"

/* Arguments: whether to call, and the size of the block that makes the heap resident. */
CASE(a_heap_that_may_not_be_trimmed_takes_no_more_faults) {
  const size_t total = 96 * MIB, count = total / argument(1);
  if (argument(0)) CHECK(mallopt(M_TRIM_THRESHOLD, -1) && mallopt(M_MMAP_MAX, 0));
  void **blocks = pointer_table(count);
  for (size_t i = 0; i < count; i++) blocks[i] = touched(argument(1));
  free_all(blocks, count);
  long faults = page_faults(), before = resident();
  for (size_t size = 500; size < MIB; size *= 20)
    for (size_t i = 0; i < 16 * MIB / size; i++) touched(size);
  COMPARE(page_faults() - faults, <=, 100);
  COMPARE(resident() - before, <=, MIB);
}

CASE(a_trim_threshold_is_how_much_is_kept) {
  long before = resident();
  CHECK(mallopt(M_TRIM_THRESHOLD, 60 * MIB));
  void **blocks = pointer_table(200);
  for (size_t i = 0; i < 200; i++) blocks[i] = touched(MIB - 4 * KIB);
  free_all(blocks, 200);
  COMPARE(labs(resident() - before - (long)(60 * MIB)), <=, 6 * MIB);
  CHECK(mallopt(M_TRIM_THRESHOLD, 128 * KIB));
  free(touched(MIB));
  malloc_trim(0);
  COMPARE(resident() - before, <=, 2 * MIB);
}

static bool is_filled(const void *block, size_t size, int byte) {
  for (size_t i = 0; i < size; i++)
    if (((const volatile unsigned char *)block)[i] != byte) return false;
  return true;
}

static void check_perturbed(void) {
  FOR_EACH_TIER_SIZE(size) {
    /* Between live ones, so that its memory stays mapped. */
    void **blocks = allocate_all(3, size), *zeroed = must(calloc(1, size));
    CHECK(is_filled(blocks[1], size, 0x5A) && is_filled(zeroed, size, 0));
    CHECK(is_filled(must(memalign(256, size)), size, 0x5A));
    free(blocks[1]);
    CHECK(size > MIB || is_filled(blocks[1], size, 0xA5));
  }
}

static pthread_barrier_t turn;

static void *follow_at_the_next_tick(void *unused) {
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < 2000; i++) free(must(malloc(24)));
    if (round == 0) pthread_barrier_wait(&turn), pthread_barrier_wait(&turn);
  }
  check_perturbed();
  return unused;
}

/* Argument: whether to call. */
CASE(perturb_fills_new_and_freed_blocks) {
  pthread_barrier_init(&turn, NULL, 2);
  pthread_t other = start_thread(follow_at_the_next_tick, NULL);
  pthread_barrier_wait(&turn);
  if (argument(0)) CHECK(mallopt(M_PERTURB, 0xA5));
  check_perturbed();
  pthread_barrier_wait(&turn);
  join(other);
  CHECK(mallopt(M_PERTURB, 0));
  free(memset(must(malloc(40)), 7, 40));
  CHECK(is_filled(must(malloc(40)), 40, 7));
}
