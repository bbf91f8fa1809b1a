//! `mallopt`, and the variables that glibc has for it.

use crate::harness::{Case, KIB, MIB};

cases!("tuning.c": a_trim_threshold_is_how_much_is_kept);

fn by_call_and_by_variable(name: &str, variable: &str, value: &str) -> [Case; 2] {
    let case = Case::new("tuning.c", name);
    [case.clone().arg(1), case.arg(0).env(variable, value)]
}

#[test]
fn a_heap_that_may_not_be_trimmed_takes_no_more_faults() {
    let name = "a_heap_that_may_not_be_trimmed_takes_no_more_faults";
    for case in by_call_and_by_variable(name, "MALLOC_TRIM_THRESHOLD_", "-1") {
        for size in [4 * KIB, MIB, 96 * MIB] {
            case.clone().arg(size).passes();
        }
    }
}

#[test]
fn perturb_fills_new_and_freed_blocks() {
    for case in
        by_call_and_by_variable("perturb_fills_new_and_freed_blocks", "MALLOC_PERTURB_", "165")
    {
        case.passes();
    }
}
