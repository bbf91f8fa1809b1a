/* Structures that grow on one thread and then die as a whole. */
#include "blocks.h"

struct node {
  struct node *left, *right;
};

static struct node *build_tree(uint32_t nodes, uint64_t *state) {
  struct node *node = (struct node *)new_block(next_random(state));
  node->left = nodes > 1 ? build_tree(nodes / 2, state) : NULL;
  node->right = nodes > 1 ? build_tree(nodes / 2, state) : NULL;
  return node;
}

static void drop_tree(struct node *node) {
  if (node->left) {
    drop_tree(node->left);
    drop_tree(node->right);
  }
  free(node);
}

/* A parser's syntax trees, with nodes of several sizes. `live` is a power of two less one. */
uint64_t trees(const struct row *row) {
  uint64_t state = 1, start = now_ns();
  for (uint32_t left = row->operations / row->live; left; left--)
    drop_tree(build_tree(row->live, &state));
  return now_ns() - start;
}

struct builder {
  char *bytes;
  size_t length;
};

static inline void append(struct builder *builder, size_t size) {
  builder->bytes = checked(realloc(builder->bytes, builder->length + size));
  write_pages(builder->bytes + builder->length, size);
  builder->length += size;
}

/* Strings or arrays that grow side by side, each by `extra` appends of a random size. */
uint64_t growing_realloc(const struct row *row) {
  struct builder *first = map_array(row->live, sizeof *first), *end = first + row->live;
  uint64_t state = 1, start = now_ns();
  for (uint32_t rounds = row->operations / row->live / row->extra; rounds; rounds--) {
    for (uint32_t appends = row->extra; appends; appends--)
      for (struct builder *builder = first; builder < end; builder++)
        append(builder, pick_size(next_random(&state)));
    for (struct builder *builder = first; builder < end; builder++) {
      read_and_free(builder->bytes);
      *builder = (struct builder){0};
    }
  }
  return now_ns() - start;
}
