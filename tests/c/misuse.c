/* Programs with a bug. Arguments: the block size, and the byte that blocks are filled with.
 * Each reports the address that it is about to misuse. If it is allowed to go on, it checks that
 * the heap has taken no harm. */
#include "support/test.h"

static void **bystanders;
static size_t bystander_count;

static size_t block_size(void) { return argument(0); }

/* Enough blocks to go through every cache, without using much memory. */
static size_t many(void) { return block_size() <= 4 * KIB ? 6000 : block_size() <= MIB ? 100 : 6; }

static void paint(void *block, int byte) {
  memset(block, byte, block_size() < 66 * KIB ? block_size() : 66 * KIB);
}

static char *new_block(void) {
  char *block = must(malloc(block_size()));
  paint(block, (int)argument(1));
  return block;
}

static void keep(void *block) {
  if (!bystanders) bystanders = pointer_table(4 * many());
  bystanders[bystander_count++] = block;
}

/* A block between live ones, so that its slab or run stays what it is. */
static char *victim(void) {
  keep(new_block());
  char *block = new_block();
  keep(new_block());
  return block;
}

static void *announce(void *address) {
  report("address", (uintptr_t)address);
  return must(address);
}

static void check_no_block_is_handed_out_twice(void) {
  report("survived", 1);
  for (size_t i = 0; i < many(); i++) keep(must(malloc(block_size())));
  check_disjoint(bystanders, bystander_count, block_size());
  free_all(bystanders, bystander_count);
}

static void free_wrongly(void *address) {
  free(announce(address));
  check_no_block_is_handed_out_twice();
}

static char *freed_victim(void) {
  char *block = victim();
  free(must(block));
  return block;
}

CASE(double_free_at_once) { free_wrongly(freed_victim()); }

CASE(double_free_much_later) {
  void **others = pointer_table(many());
  char *block = victim();
  for (size_t i = 0; i < many(); i++) others[i] = new_block();
  free(must(block));
  free_all(others, many());
  free_wrongly(block);
}

CASE(double_free_after_trim) {
  char *block = freed_victim();
  malloc_trim(0);
  free_wrongly(block);
}

CASE(double_free_after_the_whole_heap_went_back) {
  void **blocks = pointer_table(many());
  for (size_t i = 0; i < many(); i++) blocks[i] = new_block();
  free_all(blocks, many());
  malloc_trim(0);
  free_wrongly(blocks[many() / 2]);
}

static pthread_barrier_t freed;

static void *free_and_stay(void *block) {
  free(block);
  pthread_barrier_wait(&freed);
  sleep_for_good();
}

static void *free_and_exit(void *block) {
  free(block);
  return NULL;
}

CASE(double_free_after_a_live_thread) {
  char *block = victim();
  pthread_barrier_init(&freed, NULL, 2);
  start_thread(free_and_stay, block);
  pthread_barrier_wait(&freed);
  free_wrongly(block);
}

CASE(double_free_after_an_exited_thread) {
  char *block = victim();
  join(start_thread(free_and_exit, block));
  free_wrongly(block);
}

/* Arguments: also the new size. */
CASE(realloc_of_a_freed_block) {
  CHECK(realloc(announce(freed_victim()), argument(2)) == NULL);
  check_no_block_is_handed_out_twice();
}

CASE(usable_size_of_a_freed_block) {
  COMPARE(malloc_usable_size(announce(freed_victim())), ==, 0);
  check_no_block_is_handed_out_twice();
}

/* Arguments: also the offset. */
static char *interior_pointer(void) {
  char *block = victim();
  keep(block);
  block[argument(2) - 1] = (char)argument(1);
  return block + argument(2);
}

CASE(free_of_an_interior_pointer) { free_wrongly(interior_pointer()); }

CASE(realloc_of_an_interior_pointer) {
  CHECK(realloc(announce(interior_pointer()), 10) == NULL);
  check_no_block_is_handed_out_twice();
}

/* A slab on recycled pages starts out full of old data, which may look like headers. */
CASE(free_of_a_slot_that_was_never_handed_out) {
  char *old = memset(must(malloc(MIB)), (int)argument(1), MIB);
  free(must(old));
  void **blocks = allocate_all(3, block_size());
  check_disjoint(blocks, 3, block_size());
  for (size_t i = 0; i < 3; i++) keep(blocks[i]);
  char *last = blocks[2];
  free_wrongly(last + 8 * (last - (char *)blocks[1]));
}

/* The word before it also looks like the size field of one of glibc's blocks. */
static void free_inside(char *array, size_t length) {
  keep(new_block());
  memset(array, (int)argument(1), length);
  if (argument(1) == 0) ((size_t *)(array + 64))[-1] = 0x31;
  free_wrongly(array + 64);
}

CASE(free_of_a_stack_address) {
  _Alignas(16) char array[256];
  free_inside(array, sizeof array);
}

static void *free_own_stack(void *unused) {
  free_of_a_stack_address();
  return unused;
}

CASE(free_of_a_thread_stack_address) { join(start_thread(free_own_stack, NULL)); }

CASE(free_of_a_static_address) {
  static _Alignas(16) char array[256];
  free_inside(array, sizeof array);
}

CASE(overrun_into_the_next_header) {
  void **blocks = allocate_all(64, block_size());
  check_disjoint(blocks, 64, block_size());
  for (size_t i = 1; i < 64; i++) {
    size_t distance = (size_t)((char *)blocks[i] - (char *)blocks[i - 1]);
    if (distance > 2 * block_size() + 16) continue;
    memset(blocks[i - 1], (int)argument(1), distance);
    return free_wrongly(blocks[i]);
  }
  fail(__FILE__, __LINE__, "two neighbouring blocks");
}

/* An allocator that links freed blocks through their contents would follow these pointers. */
CASE(writes_after_free_yield_no_wild_pointer) {
  static _Alignas(16) void *bait[64];
  void **blocks = pointer_table(many());
  for (size_t i = 0; i < many(); i++) blocks[i] = victim();
  free_all(blocks, many());
  for (size_t i = 0; i < many(); i++)
    for (size_t word = 0; word < block_size() / sizeof(void *) && word < 64; word++)
      ((void *volatile *)blocks[i])[word] = bait;
  for (size_t i = 0; i < many(); i++) {
    char *block = new_block();
    CHECK(block != (char *)bait && is_aligned(block, 16));
    keep(block);
  }
  check_no_block_is_handed_out_twice();
}
