/* Caches and object pools: a fixed number of live blocks, of which a random one is replaced. */
#include "blocks.h"

typedef char *block_maker(const struct row *row, uint64_t random);

/* Always inlined, so that `make` is a direct call and the loop stays a few instructions. */
__attribute__((always_inline)) static inline uint64_t replace_with(const struct row *row,
                                                                   block_maker *make) {
  const struct row fixed = *row;
  uint64_t state = 1;
  char **slots = map_array(fixed.live, sizeof *slots);
  for (uint32_t i = 0; i < fixed.live; i++) slots[i] = make(&fixed, next_random(&state));

  uint64_t start = now_ns();
  for (uint32_t left = fixed.operations; left; left--) {
    uint64_t random = next_random(&state);
    char **slot = &slots[pick_index(random, fixed.live)];
    free(*slot);
    *slot = make(&fixed, random);
  }
  uint64_t elapsed = now_ns() - start;

  drain_slots(slots, fixed.live);
  return elapsed;
}

static inline char *make_plain(const struct row *row, uint64_t random) {
  (void)row;
  return new_block(random);
}

uint64_t replace(const struct row *row) { return replace_with(row, make_plain); }

/* `extra` is the least of four alignments, each twice the one before. */
static inline char *make_aligned(const struct row *row, uint64_t random) {
  size_t size = pick_size(random), alignment = (size_t)row->extra << (random / SIZE_COUNT % 4);
  return write_ends(new_aligned(alignment, size), size);
}

uint64_t replace_aligned(const struct row *row) { return replace_with(row, make_aligned); }

/* A program uses the buffer that it asks for, so memory that went back to the kernel must cost
 * its page faults again. */
static inline char *make_buffer(const struct row *row, uint64_t random) {
  (void)row;
  size_t size = pick_size(random);
  return write_pages(checked(malloc(size)), size);
}

uint64_t replace_buffers(const struct row *row) { return replace_with(row, make_buffer); }

/* A hash table that stays almost empty. Whoever clears all of it does needless work. */
static void use_sparse_table(size_t size, uint64_t seed) {
  enum { ENTRIES = 8 };
  char *table = checked(calloc(size, 1));
  size_t stride = size / ENTRIES;
  for (size_t start = 0; start < size; start += stride)
    table[start + pick_index(next_random(&seed), stride)] = MARK;
  free(table);
}

/* `extra` is the size of a sparse table, which comes with one block in 8 x `live`: rarely enough
 * that the branch costs nothing. `live` is a power of two. */
static inline char *make_zeroed(const struct row *row, uint64_t random) {
  if (__builtin_expect((random / SIZE_COUNT & (8 * row->live - 1)) == 0, 0))
    use_sparse_table(row->extra, random);
  size_t size = pick_size(random);
  return write_ends(checked(calloc(1, size)), size);
}

uint64_t replace_zeroed(const struct row *row) { return replace_with(row, make_zeroed); }
