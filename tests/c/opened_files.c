/* Which files a process opens, from its first instruction to its last. */
#include "support/test.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* After sys/ptrace.h, whose names it redefines. */
#include <linux/ptrace.h>

static void print_string(pid_t child, uintptr_t address) {
  for (char byte; (byte = (char)ptrace(PTRACE_PEEKDATA, child, address, 0)); address++) putchar(byte);
  putchar('\n');
}

/* Prints each path that the case `work` tries to open. */
CASE(trace) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
    CHECK(execl("/proc/self/exe", "opened_files", "work", NULL) == 0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  CHECK(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL) == 0);
  while (WIFSTOPPED(status)) {
    struct ptrace_syscall_info call;
    CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof call, &call) > 0);
    if (call.op == PTRACE_SYSCALL_INFO_ENTRY) {
      if (call.entry.nr == SYS_openat) print_string(child, call.entry.args[1]);
#ifdef SYS_open
      if (call.entry.nr == SYS_open) print_string(child, call.entry.args[0]);
#endif
    }
    CHECK(ptrace(PTRACE_SYSCALL, child, 0, 0) == 0 && waitpid(child, &status, 0) == child);
    CHECK(!WIFSTOPPED(status) || WSTOPSIG(status) == (SIGTRAP | 0x80));
  }
  COMPARE(status, ==, 0);
}

CASE(work) { free(touched(100)); }
