/* Processes that allow few system calls, or no second thread. */
#include "support/kernel.h"
#include "support/test.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>

enum { WORKERS = 4 };
static pthread_barrier_t turn;

static void *work_inside_the_sandbox(void *seed) {
  uint64_t random = (uintptr_t)seed;
  pthread_barrier_wait(&turn);
  pthread_barrier_wait(&turn);
  for (int i = 0; i < 1000; i++) churn(&random);
  use_every_tier((uint32_t)random, false);
  pthread_barrier_wait(&turn);
  sleep_for_good();
}

CASE(seven_system_calls_are_enough_after_start_up) {
  static const long allowed[] = {SYS_mmap,  SYS_munmap,        SYS_mremap, SYS_mprotect,  SYS_madvise,
                                 SYS_futex, SYS_clock_gettime, SYS_write,  SYS_exit_group};
  pthread_barrier_init(&turn, NULL, WORKERS + 1);
  for (size_t i = 0; i < WORKERS; i++) start_thread(work_inside_the_sandbox, (void *)i);
  pthread_barrier_wait(&turn);
  allow_only_calls(allowed, LENGTH(allowed));
  pthread_barrier_wait(&turn);
  use_every_tier(1, false);
  pthread_barrier_wait(&turn);
}

static long refuse_unusual_flags(struct call call) {
  const unsigned long usual = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE;
  if (call.number == SYS_mmap && (int)(call.arguments[3] & ~usual)) return -EINVAL;
  if (call.number == SYS_madvise && (int)call.arguments[2] != MADV_DONTNEED) return -EINVAL;
  return perform(call);
}

static void work_on_a_big_heap(void) {
  use_every_tier(1, false);
  free_all(allocate_all(100000, 1000), 100000);
  use_every_tier(2, false);
}

EARLY(unusual_flags_may_be_refused_from_the_start) { intercept_memory_calls(refuse_unusual_flags); }

CASE(unusual_flags_may_be_refused_from_the_start) { work_on_a_big_heap(); }

CASE(unusual_flags_may_be_refused_after_start_up) {
  free(touched(100));
  intercept_memory_calls(refuse_unusual_flags);
  work_on_a_big_heap();
}

/* Start-up is over by now; tests/suite/system.rs checks which files it opened. */
CASE(no_file_is_opened_and_no_thread_started) {
  static const long forbidden[] = {
#ifdef SYS_open
      SYS_open,
#endif
      SYS_openat, SYS_clone, SYS_clone3};
  forbid_calls(forbidden, LENGTH(forbidden));
  work_on_a_big_heap();
}

CASE(start_without_the_affinity_mask) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_getaffinity, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(code), code}) == 0);
  CHECK(execl("/proc/self/exe", "sandbox", "plain_work", NULL) == 0);
}

CASE(plain_work) { use_every_tier(1, false); }

CASE(a_single_threaded_program_can_unshare) {
  work_on_a_big_heap();
  COMPARE(status_field("Threads:"), ==, 1);
  /* EINVAL is the kernel's answer to a process with threads. A container may forbid the call. */
  CHECK(unshare(CLONE_THREAD) == 0 || errno == EPERM);
}

/* As under qemu-user 5. */
static long pretend_to_purge(struct call call) {
  return call.number == SYS_madvise ? 0 : perform(call);
}

EARLY(calloc_gives_zeros_where_purging_does_nothing) { intercept_memory_calls(pretend_to_purge); }

CASE(calloc_gives_zeros_where_purging_does_nothing) {
  FOR_EACH_TIER_SIZE(size) {
    const size_t count = size > MIB ? 3 : size > 4 * KIB ? 20 : 1000;
    void **blocks = allocate_all(count, size);
    for (size_t i = 0; i < count; i++) fill(blocks[i], size, 1);
    free_all(blocks, count);
    malloc_trim(0);
    for (size_t i = 0; i < count; i++) CHECK(holds(must(calloc(1, size)), size, 0));
  }
}
