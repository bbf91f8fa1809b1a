//! Private heaps: their contract under every kind of setting, their memory, and their misuse.

use crate::harness::{Case, KIB, MIB};

cases!(const CONTRACT = "heaps.c":
    blocks_of_every_tier_keep_the_contract,
    realloc_stays_in_the_heap,
    the_limit_is_reached_and_never_passed,
    blocks_that_another_thread_has_cached_do_not_count_against_the_limit,
    threads_share_heaps_while_one_trims,
);

cases!("heaps.c":
    heaps_work_in_the_child_of_a_busy_process,
    the_statistics_include_heaps,
    a_trim_reaches_holes_fronts_and_spare_slabs,
    a_destroyed_heap_goes_back_to_the_kernel,
    a_small_heap_costs_a_page_for_each_size,
    a_steady_stream_of_requests_takes_no_page_faults,
);

/// One for each path that a heap's block can take.
pub const SETTINGS: &[(&str, &str)] = &[
    ("HAKMEM_TINY_HEADER_MODE", "OFF"),
    ("HAKMEM_TINY_HEADER_MODE", "LIGHT"),
    ("HAKMEM_FREE_TINY_FAST_HOTCOLD", "0"),
    ("HAKMEM_TINY_LARSON_FIX", "1"),
    ("HAKMEM_TINY_GUARD", "1"),
    ("HAKMEM_PROFILE", "DEBUG"),
    ("HAKMEM_GUARD_PAGES", "10"),
    ("HAKMEM_PURGE", "1ms"),
];

#[test]
fn the_contract_holds_under_other_settings() {
    for (name, value) in SETTINGS {
        CONTRACT.iter().for_each(|case| _ = Case::new("heaps.c", case).env(name, value).passes());
    }
}

#[test]
fn a_quiet_process_gives_back_what_its_heaps_do_not_use() {
    let case = Case::new("heaps.c", "a_quiet_process_gives_back_what_its_heaps_do_not_use");
    case.env("HAKMEM_PURGE", "200ms").passes();
}

#[test]
fn a_heap_is_a_memory_resource_in_cpp() {
    Case::linked("pmr.cpp", "containers_live_in_the_heap_and_within_its_limit").passes();
}

const SIZES: &[usize] = &[24, 1000, 5000, 100 * KIB, MIB, 33 * MIB];

#[track_caller]
fn assert_stops(case: Case, fault: &str, offset: usize) {
    let outcome = case.aborts();
    let line = format!("hakmem: {fault} at {:#x}", outcome.figure("address") + offset);
    assert!(outcome.stderr.starts_with(&line), "expected {line}\n{outcome}");
}

fn bug(name: &str, size: usize) -> Case {
    Case::new("heap_misuse.c", name).arg(size)
}

#[test]
fn a_block_of_a_destroyed_heap_is_a_freed_block() {
    for &size in SIZES {
        assert_stops(bug("free_after_destroy", size), "double free", 0);
        assert_stops(bug("free_after_a_big_heap_is_destroyed", size), "double free", 0);
        assert_stops(bug("realloc_after_destroy", size), "use of a freed block", 0);
        assert_stops(bug("compact_after_destroy", size), "use of a freed block", 0);
    }
}

#[test]
fn it_stays_one_when_its_slab_is_used_again() {
    for size in [24, 1000, 5000] {
        assert_stops(bug("free_after_reset_and_reuse_of_the_slab", size), "double free", 0);
        assert_stops(bug("free_after_malloc_has_taken_the_slab", size), "double free", 0);
    }
}

#[test]
fn a_heaps_blocks_get_the_usual_checks() {
    for &size in SIZES {
        assert_stops(bug("double_free", size), "double free", 0);
        assert_stops(bug("interior_pointer", size), "interior pointer", 16);
        let debug = |name| bug(name, size).env("HAKMEM_PROFILE", "DEBUG");
        assert_stops(debug("overrun_found_at_destroy"), "buffer overrun", 0);
        assert_stops(debug("free_after_destroy"), "double free", 0);
    }
    assert_stops(bug("double_destroy", 0), "use of a freed block", 0);
}
