#include "kernel.h"

#include "test.h"

#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

/* Not syscall(3): the answering thread shares its errno with the thread that made it. */
long perform(struct call call) {
  const unsigned long *in = call.arguments;
#if defined(__x86_64__)
  register unsigned long r10 __asm__("r10") = in[3], r8 __asm__("r8") = in[4], r9 __asm__("r9") = in[5];
  long result = call.number;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(in[0]), "S"(in[1]), "d"(in[2]), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return result;
#else
  register unsigned long x0 __asm__("x0") = in[0], x1 __asm__("x1") = in[1], x2 __asm__("x2") = in[2],
                            x3 __asm__("x3") = in[3], x4 __asm__("x4") = in[4], x5 __asm__("x5") = in[5];
  register long x8 __asm__("x8") = call.number;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
  return (long)x0;
#endif
}

static int install_filter(const long *numbers, size_t count, unsigned listed, unsigned others,
                          unsigned flags) {
  struct sock_filter code[count + 3];
  code[0] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
  for (size_t i = 0; i < count; i++)
    code[i + 1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, numbers[i], count - i, 0);
  code[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
  code[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
  struct sock_fprog program = {(unsigned short)(count + 3), code};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  int result = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
  CHECK(result >= 0);
  return result;
}

void forbid_calls(const long *numbers, size_t count) {
  CHECK(install_filter(numbers, count, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW,
                       SECCOMP_FILTER_FLAG_TSYNC) == 0);
}

void allow_only_calls(const long *numbers, size_t count) {
  CHECK(install_filter(numbers, count, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS,
                       SECCOMP_FILTER_FLAG_TSYNC) == 0);
}

static call_handler *answer;
static atomic_int listener;

static long ask_listener(unsigned long request, void *message) {
  return perform((struct call){SYS_ioctl, {(unsigned long)listener, request, (uintptr_t)message}});
}

static int answer_calls(void *unused) {
  (void)unused;
  while (!listener) perform((struct call){SYS_futex, {(uintptr_t)&listener, FUTEX_WAIT, 0}});
  for (;;) {
    struct seccomp_notif request = {0};
    if (ask_listener(SECCOMP_IOCTL_NOTIF_RECV, &request) < 0) continue;
    struct call call = {.number = request.data.nr};
    for (size_t i = 0; i < LENGTH(call.arguments); i++) call.arguments[i] = request.data.args[i];
    long result = answer(call);
    struct seccomp_notif_resp response = {
        .id = request.id, .val = result < 0 ? 0 : result, .error = result < 0 ? (int)result : 0};
    ask_listener(SECCOMP_IOCTL_NOTIF_SEND, &response);
  }
  return 0;
}

void intercept_memory_calls(call_handler *handler) {
  static const long numbers[] = {SYS_mmap, SYS_munmap, SYS_mremap, SYS_madvise};
  static _Alignas(16) char stack[64 * KIB];
  answer = handler;
  /* Started before the filter, so exempt from it; by clone, because pthread_create allocates. */
  int sharing = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
  CHECK(clone(answer_calls, stack + sizeof stack, sharing, NULL) > 0);
  listener = install_filter(numbers, LENGTH(numbers), SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ALLOW,
                            SECCOMP_FILTER_FLAG_NEW_LISTENER);
  perform((struct call){SYS_futex, {(uintptr_t)&listener, FUTEX_WAKE, 1}});
}
