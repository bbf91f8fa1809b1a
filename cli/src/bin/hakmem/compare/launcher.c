/* Makes one measured run. launcher.rs says why this is a program of its own.
 *
 * Usage: launcher SOCKET [NAME=VALUE]... -- PROGRAM ARGV0 [ARGUMENT]...
 *
 * Sends an empty line on the descriptor SOCKET and waits for a byte, so that counters can be
 * attached. Then runs PROGRAM on this process's standard streams, sends the line
 * [ERRNO, WAIT_STATUS, NANOSECONDS, PEAK_RSS_KIB, PAGE_FAULTS], and waits for a second byte.
 * If the socket closes before that, the race is over, and everything that PROGRAM started ends. */
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* How long a program has to clean up after a signal. */
#define GRACE_MILLISECONDS 1000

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
static void become_program(char **command, struct start *start) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  /* Fault the shared page and the clock's pages in before the faults are read. */
  start->nanoseconds = nanoseconds();
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  start->page_faults = page_faults(&usage);
  start->nanoseconds = nanoseconds();
  execvp(command[0], command + 1);
}

/* Waits for `program`, and reaps the orphans that end before it. False if `socket` closes first. */
static bool wait_for(pid_t program, int socket, int *status, struct rusage *usage) {
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  int signals = signalfd(-1, &child_ended, 0);
  struct pollfd events[] = {{signals, POLLIN, 0}, {socket, POLLIN, 0}};
  struct signalfd_siginfo unused;
  while (signals >= 0 && poll(events, 2, -1) > 0 && !events[1].revents &&
         read(signals, &unused, sizeof unused) > 0)
    for (pid_t ended; (ended = wait4(-1, status, WNOHANG, usage)) > 0;)
      if (ended == program) return true;
  return false;
}

static pid_t parent_of(pid_t process) {
  char text[256];
  snprintf(text, sizeof text, "/proc/%d/stat", process);
  int file = open(text, O_RDONLY);
  ssize_t length = read(file, text, sizeof text - 1);
  close(file);
  text[length > 0 ? length : 0] = 0;
  /* PID (NAME) STATE PARENT, where the name may hold anything. */
  const char *name_end = strrchr(text, ')');
  return name_end ? atoi(name_end + strlen(") S ")) : 0;
}

/* A process group would not do: the program stays in ours to keep the terminal, and its children
 * may leave it. Each process is held still meanwhile, so that it starts no child unseen. */
static void signal_descendants(pid_t parent, int signal) {
  DIR *processes = opendir("/proc");
  if (!processes) return;
  for (struct dirent *entry; (entry = readdir(processes));) {
    pid_t process = atoi(entry->d_name);
    if (process <= 0 || parent_of(process) != parent) continue;
    kill(process, SIGSTOP);
    signal_descendants(process, signal);
    kill(process, signal);
    kill(process, SIGCONT);
  }
  closedir(processes);
}

static bool all_end_in_time(void) {
  for (int waited = 0; waited < GRACE_MILLISECONDS; waited += 5) {
    pid_t ended;
    while ((ended = waitpid(-1, NULL, WNOHANG)) > 0) continue;
    if (ended < 0) return true;
    usleep(5000);
  }
  return false;
}

static void end_descendants(void) {
  /* Ctrl-C has reached the program too, and another signal would cut its cleaning up short. */
  sigset_t pending;
  sigpending(&pending);
  if (sigismember(&pending, SIGINT) && all_end_in_time()) return;
  const int signals[] = {SIGTERM, SIGKILL, SIGKILL};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
    signal_descendants(getpid(), signals[i]);
    if (all_end_in_time()) return;
  }
}

static bool receive(int socket) { return read(socket, &(char){0}, 1) == 1; }

int main(int argc, char **argv) {
  int next = 2;
  for (; next < argc && strcmp(argv[next], "--") != 0; next++)
    if (putenv(argv[next]) != 0) err(1, "putenv");
  if (next + 2 >= argc) errx(1, "no program");
  int socket = atoi(argv[1]);
  fcntl(socket, F_SETFD, FD_CLOEXEC);

  /* Only the socket ends this process, and the program's orphans become its children. */
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  struct start *start =
      mmap(NULL, sizeof *start, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) err(1, "mmap");
  if (write(socket, "\n", 1) < 0 || !receive(socket)) return 1;

  pid_t program = fork();
  if (program < 0) err(1, "fork");
  if (program == 0) {
    become_program(argv + next + 1, start);
    start->error = errno;
    _exit(1);
  }
  int status;
  struct rusage usage;
  if (wait_for(program, socket, &status, &usage)) {
    long long end = nanoseconds();
    dprintf(socket, "[%d, %d, %lld, %ld, %ld]\n", start->error, status, end - start->nanoseconds,
            usage.ru_maxrss, page_faults(&usage) - start->page_faults);
    if (receive(socket)) return 0;
  }
  end_descendants();
  return 1;
}
