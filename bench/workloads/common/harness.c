#define _GNU_SOURCE
#include "harness.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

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

pthread_t start_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  int error = pthread_create(&thread, NULL, body, argument);
  if (error) fail("cannot start a thread: %s", strerror(error));
  return thread;
}

double mib_in(const char *path, const char *field) {
  char text[4096] = {0};
  int file = open(path, O_RDONLY);
  const char *line = read(file, text, sizeof text - 1) > 0 ? strstr(text, field) : NULL;
  close(file);
  if (!line) fail("cannot read %s from %s", field, path);
  return atol(line + strlen(field)) / 1024.0;
}

static int turns = -1;

void take_turn(void) {
  const char *path = getenv("BENCH_TURNS");
  if (!path) return;
  turns = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
  if (flock(turns, LOCK_EX)) fail("cannot lock %s", path);
}

void end_turn(void) { close(turns); }

void report_throughput(uint64_t operations, uint64_t working_set, uint64_t elapsed_ns) {
  double seconds = (elapsed_ns ? elapsed_ns : 1) / 1e9;
  printf("Throughput = %.0f ops/s [iter=%" PRIu64 " ws=%" PRIu64 "] time=%.3fs\n",
         operations / seconds, operations, working_set, seconds);
}
