#include "mappings.h"

#include <inttypes.h>

size_t read_mappings(const struct mapping **mappings) {
  static struct mapping list[1 << 16];
  FILE *smaps = must(fopen("/proc/self/smaps", "r"));
  char line[4400];
  uintptr_t start, end;
  size_t count = 0;
  while (count < LENGTH(list) && fgets(line, sizeof line, smaps)) {
    if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR, &start, &end) == 2) {
      list[count].start = start;
      list[count].end = end;
    } else if (strncmp(line, "VmFlags:", 8) == 0) {
      list[count].is_dumped = strstr(line, " wr") && !strstr(line, " dd");
      list[count++].wants_huge_pages = strstr(line, " hg");
    }
  }
  fclose(smaps);
  *mappings = list;
  return count;
}

struct mapping mapping_of(const void *address) {
  const struct mapping *mappings;
  for (size_t i = 0, count = read_mappings(&mappings); i < count; i++)
    if ((uintptr_t)address < mappings[i].end) return mappings[i];
  fail(__FILE__, __LINE__, "a mapping at %p", address);
}
