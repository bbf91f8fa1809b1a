/* A library with a leak on one of its paths. docs/inspect.md finds it. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST = 900 };

static char *capitalise(const char *name) {
  char *copy = malloc(LONGEST);
  if (!copy) abort();
  snprintf(copy, LONGEST, "%s", name);
  copy[0] = toupper((unsigned char)copy[0]);
  return copy;
}

void greet(const char *name, char *page, size_t size) {
  char *shown = capitalise(name);
  if (!*shown) {
    snprintf(page, size, "Hello, stranger\n");
    return;
  }
  snprintf(page, size, "Hello, %s\n", shown);
  free(shown);
}
