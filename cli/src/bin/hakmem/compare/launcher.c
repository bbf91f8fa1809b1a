/* Makes one measured run. launcher.rs says why this is a program of its own.
 *
 * Usage: launcher STDIN STDOUT STDERR [NAME=VALUE]... -- PROGRAM ARGV0 [ARGUMENT]...
 *
 * Prints an empty line and waits for the end of its input, so that counters can be attached. Then
 * runs PROGRAM and prints [ERRNO, WAIT_STATUS, NANOSECONDS, PEAK_RSS_KIB, PAGE_FAULTS]. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The child takes the first readings itself, so that the fork is not charged to the program. */
struct start {
  long long nanoseconds;
  long page_faults;
  int error;
};

static long long nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long page_faults(const struct rusage *usage) { return usage->ru_minflt + usage->ru_majflt; }

/* Returns only on failure, with errno set. */
static void become_program(char **streams, char **command, struct start *start) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
    int mode = stream == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_TRUNC;
    int file = open(streams[stream], mode | O_CLOEXEC, 0600);
    if (file < 0 || dup2(file, stream) < 0) return;
  }
  /* Fault the shared page and the clock's pages in before the faults are read. */
  start->nanoseconds = nanoseconds();
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  start->page_faults = page_faults(&usage);
  start->nanoseconds = nanoseconds();
  execvp(command[0], command + 1);
}

int main(int argc, char **argv) {
  int next = 4;
  for (; next < argc && strcmp(argv[next], "--") != 0; next++)
    if (putenv(argv[next]) != 0) err(1, "putenv");
  if (next + 2 >= argc) errx(1, "no program");

  struct start *start =
      mmap(NULL, sizeof *start, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) err(1, "mmap");
  char unused;
  if (write(STDOUT_FILENO, "\n", 1) < 0 || read(STDIN_FILENO, &unused, 1) < 0) err(1, "pipe");

  pid_t child = fork();
  if (child < 0) err(1, "fork");
  if (child == 0) {
    become_program(argv + 1, argv + next + 1, start);
    start->error = errno;
    _exit(1);
  }
  int status;
  struct rusage usage;
  if (wait4(child, &status, 0, &usage) < 0) err(1, "wait4");
  long long end = nanoseconds();
  printf("[%d, %d, %lld, %ld, %ld]\n", start->error, status, end - start->nanoseconds,
         usage.ru_maxrss, page_faults(&usage) - start->page_faults);
  return 0;
}
