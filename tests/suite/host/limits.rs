//! Resource limits, locked memory and core dumps.

use crate::harness::{Case, KIB, MIB};

cases!("limits.c":
    big_blocks_with_holes_need_few_mappings,
    calloc_clears_memory_that_was_locked,
    mlockall_succeeds_under_an_8_mib_limit,
    a_core_dump_has_no_large_unused_range,
    a_core_dump_shrinks_with_the_heap,
    a_shrinking_realloc_needs_no_memory,
    a_trim_gives_address_space_back,
    an_impossible_request_costs_no_cache,
);

/// One process runs out of memory with each size in turn, so each must recover from the last.
fn delivers_70_percent_of_glibc(name: &str, resource: &str) {
    let sizes = [100, 40 * MIB, 5000, MIB, 1000, 9 * MIB, 100 * KIB, 24];
    for (limit, sizes) in [(64 * MIB, &sizes[..]), (256 * MIB, &sizes[1..7])] {
        let case = Case::new("limits.c", name).arg(resource).arg(limit);
        let case = sizes.iter().fold(case, Case::arg).arg(0);
        let (ours, glibc) = (case.passes(), case.on_glibc().passes());
        for size in sizes.iter().map(usize::to_string) {
            let (got, wanted) = (ours.figure(&size), glibc.figure(&size) * 7 / 10);
            assert!(got >= wanted.max(1), "size {size}: under {wanted}\n{ours}");
        }
    }
}

#[test]
fn an_address_space_limit_leaves_70_percent_of_what_glibc_delivers() {
    delivers_70_percent_of_glibc("limited_from_the_start", "AS");
}

#[test]
fn a_data_limit_leaves_70_percent_of_what_glibc_delivers() {
    delivers_70_percent_of_glibc("limited_from_the_start", "DATA");
}

#[test]
fn an_address_space_limit_may_be_lowered_while_running() {
    delivers_70_percent_of_glibc("limited_while_running", "AS");
}

#[test]
fn a_data_limit_may_be_lowered_while_running() {
    delivers_70_percent_of_glibc("limited_while_running", "DATA");
}
