//! Any one memory system call may fail, and so may all from that one on. No block is harmed,
//! `calloc` still gives zeros, and the heap is whole again once the kernel is.

use crate::harness::Case;

fn survives_the_failure_of_each(call: &str) {
    for in_a_row in [1, usize::MAX] {
        let survives_a_failure_at = |n: &usize| {
            let case = Case::new("fault_injection.c", "nth_call_fails");
            let outcome = case.arg(call).arg(n).arg(in_a_row).passes();
            outcome.figure("failed") > 0
        };
        let calls = (1..).take_while(survives_a_failure_at).count();
        assert!(calls > 0, "the workload makes no {call} call");
    }
}

#[test]
fn any_mmap_may_fail() {
    survives_the_failure_of_each("mmap");
}

#[test]
fn any_munmap_may_fail() {
    survives_the_failure_of_each("munmap");
}

#[test]
fn any_mremap_may_fail() {
    survives_the_failure_of_each("mremap");
}

#[test]
fn any_madvise_may_fail() {
    survives_the_failure_of_each("madvise");
}
