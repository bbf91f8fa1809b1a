/* What a setting promises a process. */
#include "support/test.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Leaves without exit handlers, so that only the signal can have caused a profile. */
CASE(raise_usr2) {
  report("pid", (size_t)getpid());
  CHECK(raise(SIGUSR2) == 0);
  for (int i = 0; i < 10000; i++) free(must(malloc(100)));
  _exit(0);
}

static void close_stderr(void) { CHECK(fclose(stderr) == 0); }

/* As the GNU tools do. */
CASE(close_stderr_in_an_exit_handler) { CHECK(atexit(close_stderr) == 0); }

CASE(close_stderr_in_main) { close_stderr(); }

/* As a daemon does. It then sleeps without a call, until `start_a_daemon` ends it. */
CASE(close_stderr_and_sleep) {
  close_stderr();
  sleep_for_good();
}

static pid_t start_with_stderr(int descriptor, const char *name) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    CHECK(dup2(descriptor, 2) == 2);
    CHECK(execl("/proc/self/exe", "settings", name, NULL) == 0);
  }
  return child;
}

/* Argument: `pipe` or `socket`. */
CASE(start_a_daemon) {
  int ends[2];
  if (strcmp(text_argument(0), "pipe") == 0) CHECK(pipe2(ends, O_CLOEXEC) == 0);
  else CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
  pid_t daemon = start_with_stderr(ends[1], "close_stderr_and_sleep");
  close(ends[1]);
  char byte;
  bool saw_the_end = poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 10000) == 1 && read(ends[0], &byte, 1) == 0;
  int status;
  CHECK(kill(daemon, SIGKILL) == 0 && waitpid(daemon, &status, 0) == daemon);
  COMPARE(status, ==, SIGKILL);
  CHECK(saw_the_end);
}

CASE(close_a_stderr_that_is_a_file) {
  int file = fileno(must(tmpfile())), status;
  CHECK(waitpid(start_with_stderr(file, "close_stderr_in_main"), &status, 0) > 0 && status == 0);
  char start[10];
  CHECK(pread(file, start, sizeof start, 0) == sizeof start && memcmp(start, "{\"version\"", sizeof start) == 0);
}
