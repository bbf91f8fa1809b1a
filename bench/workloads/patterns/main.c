/* patterns NAME SCALE [THREADS] [--operations N] runs one row of the table.
 * patterns --list prints the table. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "blocks.h"

enum { MAX_THREADS = 1024 };

static void list_rows(void) {
  puts("name\tscale\tmin_size\tmax_size\tlive\toperations\tstep\tthreads\textra");
  for (const struct row *row = ROWS; row->name; row++)
    printf("%s\t%s\t%u\t%u\t%u\t%u\t%u\t%u\t%u\n", row->name, row->scale, row->min_size,
           row->max_size, row->live, row->operations, row->step, row->threads, row->extra);
}

static struct row find_row(const char *name, const char *scale) {
  for (const struct row *row = ROWS; row->name; row++)
    if (strcasecmp(row->name, name) == 0 && strcasecmp(row->scale, scale) == 0) return *row;
  fail("there is no row '%s %s'; --list prints them all", name, scale);
}

int main(int argc, char **argv) {
  if (argc == 2 && strcmp(argv[1], "--list") == 0) {
    list_rows();
    return 0;
  }
  const char *operations = NULL;
  if (argc > 2 && strcmp(argv[argc - 2], "--operations") == 0) {
    operations = argv[argc - 1];
    argc -= 2;
  }
  if (argc != 3 && argc != 4)
    fail("expected the arguments NAME SCALE [THREADS] [--operations N], or --list");
  struct row row = find_row(argv[1], argv[2]);
  if (operations) row.operations = parse_number("--operations", operations, 1, UINT32_MAX);
  if (row.operations % row.step) fail("--operations must be a multiple of %u", row.step);
  if (argc == 4) {
    if (!row.threads) fail("%s has one thread and takes no THREADS", row.name);
    row.threads = parse_number("THREADS", argv[3], 1, MAX_THREADS);
  }
  require_allocator(false);
  if (row.max_size) set_sizes(row.min_size, row.max_size);
  report_throughput(row.operations, row.live, row.run(&row));
  return 0;
}
