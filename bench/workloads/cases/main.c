/* cases NAME runs one case and prints its cost. cases --list prints each one's group, name and unit. */
#include <stdio.h>
#include <strings.h>

#include "cases.h"

static void list(const char *group, const struct test_case *cases) {
  for (; cases->name; cases++) printf("%s\t%s\t%s\n", group, cases->name, cases->unit);
}

static const struct test_case *find(const char *name, const struct test_case *cases) {
  for (; cases->name; cases++)
    if (strcasecmp(cases->name, name) == 0) return cases;
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 2) fail("expected the argument NAME, or --list");
  if (strcmp(argv[1], "--list") == 0) {
    list("cliffs", CLIFFS);
    list("memory", MEMORY_CASES);
    return 0;
  }
  const struct test_case *chosen = find(argv[1], CLIFFS) ?: find(argv[1], MEMORY_CASES);
  if (!chosen) fail("there is no case '%s'; --list prints them all", argv[1]);
  require_allocator(false);
  /* A case may leave no memory for a buffer. */
  setvbuf(stdout, NULL, _IONBF, 0);
  take_turn();
  printf("Cost = %.4f %s\n", chosen->run(), chosen->unit);
  return 0;
}
