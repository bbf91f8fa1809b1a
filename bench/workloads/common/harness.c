#define _GNU_SOURCE
#include "harness.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s: ", program_invocation_short_name);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  exit(2);
}

static const char *skip_spaces(const char *text) {
  while (isspace((unsigned char)*text)) text++;
  return text;
}

uint64_t parse_number(const char *name, const char *text, uint64_t min, uint64_t max) {
  /* strtoull would accept "-1" and wrap it around. */
  bool starts_with_digit = isdigit((unsigned char)*skip_spaces(text));
  char *end;
  errno = 0;
  uint64_t value = strtoull(text, &end, 10);
  if (!starts_with_digit || errno || *skip_spaces(end) || value < min || value > max)
    fail("%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name, min, max,
         text);
  return value;
}

uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void report_throughput(uint64_t operations, uint64_t working_set, uint64_t elapsed_ns) {
  double seconds = (elapsed_ns ? elapsed_ns : 1) / 1e9;
  printf("Throughput = %.0f ops/s [iter=%" PRIu64 " ws=%" PRIu64 "] time=%.3fs\n",
         operations / seconds, operations, working_set, seconds);
}
