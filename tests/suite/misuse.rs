//! A misused pointer stops the program with one line, before any block is handed out twice.

use crate::harness::settings::*;
use crate::harness::{Case, KIB, MIB, Outcome};

const TINY: &[usize] = &[8, 24, 40, 56, 100, 200, 400, 1039];
const MID: &[usize] = &[1040, 5000, 256 * KIB];
const LARGE: &[usize] = &[256 * KIB + 1, 8 * MIB];
const HUGE: &[usize] = &[33 * MIB];
const ONE_OF_EACH_TIER: &[usize] = &[100, 5000, MIB, 33 * MIB];

/// The header of a tiny block of this size; for larger blocks, that of C7.
fn header(size: usize) -> usize {
    let starts = [16, 32, 48, 64, 128, 256, 512];
    0xA0 + starts.into_iter().filter(|&start| size >= start).count()
}

fn bug(name: &str, size: usize, fill: usize) -> Case {
    Case::new("misuse.c", name).arg(size).arg(fill)
}

/// The bug on blocks of each size, filled with zeros and with bytes that look like their header.
fn variants(name: &str, sizes: &[usize]) -> Vec<Case> {
    let both_fills = |&size| [0, header(size)].map(|fill| bug(name, size, fill));
    sizes.iter().flat_map(both_fills).collect()
}

#[track_caller]
fn assert_names_one_of(faults: &[&str], outcome: &Outcome) {
    let address = outcome.figure("address");
    let is_named = |fault| outcome.stderr == format!("hakmem: {fault} at {address:#x}\n");
    assert!(faults.iter().any(is_named), "expected {faults:?} at {address:#x}\n{outcome}");
}

#[track_caller]
fn assert_stops(case: &Case, faults: &[&str]) {
    let outcome = case.aborts();
    assert_names_one_of(faults, &outcome);
    assert!(!outcome.stdout.contains("survived"), "late\n{outcome}");
}

#[track_caller]
fn assert_all_stop(name: &str, sizes: &[usize], fault: &str) {
    for case in variants(name, sizes) {
        assert_stops(&case, &[fault]);
    }
}

fn interior_pointers(name: &str, sizes: &[usize]) -> Vec<Case> {
    let mut cases = Vec::new();
    for &size in sizes {
        let offsets = [1, 16, KIB, 4 * KIB, 64 * KIB, (size - 1) / 16 * 16];
        for offset in offsets.into_iter().filter(|it| (1..size).contains(it)) {
            cases.extend(variants(name, &[size]).into_iter().map(|it| it.arg(offset)));
        }
    }
    cases
}

macro_rules! tests_for_each_tier {
    ($($tier:ident: $sizes:expr),+) => {$(
        mod $tier {
            use super::*;

            #[test]
            fn double_free_at_once_stops() {
                assert_all_stop("double_free_at_once", $sizes, "double free");
            }

            #[test]
            fn double_free_much_later_stops() {
                assert_all_stop("double_free_much_later", $sizes, "double free");
                assert_all_stop("double_free_after_trim", $sizes, "double free");
            }

            #[test]
            fn double_free_from_another_thread_stops() {
                assert_all_stop("double_free_after_a_live_thread", $sizes, "double free");
                assert_all_stop("double_free_after_an_exited_thread", $sizes, "double free");
            }

            /// Nothing is left then to say that a block once began there.
            #[test]
            fn double_free_stops_after_the_whole_heap_went_back() {
                for case in variants("double_free_after_the_whole_heap_went_back", $sizes) {
                    assert_stops(&case, &["double free", "invalid pointer"]);
                }
            }

            #[test]
            fn realloc_of_a_freed_block_stops() {
                for &size in $sizes {
                    for new_size in [1, size, 3 * size] {
                        let case = bug("realloc_of_a_freed_block", size, header(size));
                        assert_stops(&case.arg(new_size), &["use of a freed block"]);
                    }
                }
            }

            #[test]
            fn usable_size_of_a_freed_block_stops() {
                assert_all_stop("usable_size_of_a_freed_block", $sizes, "use of a freed block");
            }

            #[test]
            fn free_of_an_interior_pointer_stops() {
                for case in interior_pointers("free_of_an_interior_pointer", $sizes) {
                    assert_stops(&case, &["interior pointer"]);
                }
            }

            #[test]
            fn realloc_of_an_interior_pointer_stops() {
                for case in interior_pointers("realloc_of_an_interior_pointer", $sizes) {
                    assert_stops(&case, &["interior pointer"]);
                }
            }
        }
    )+};
}

tests_for_each_tier!(tiny: TINY, mid: MID, large: LARGE, huge: HUGE);

#[test]
fn free_of_a_slot_that_was_never_handed_out_stops() {
    for case in variants("free_of_a_slot_that_was_never_handed_out", &[40, 800, 5000]) {
        assert_stops(&case, &["double free", "invalid pointer"]);
    }
}

#[test]
fn free_of_a_stack_address_stops() {
    assert_all_stop("free_of_a_stack_address", &[40], "invalid pointer");
    assert_all_stop("free_of_a_thread_stack_address", &[40], "invalid pointer");
}

#[test]
fn free_of_a_static_address_stops() {
    assert_all_stop("free_of_a_static_address", &[40], "invalid pointer");
}

#[test]
fn an_overrun_that_reaches_a_header_stops() {
    for mode in ["FULL", "LIGHT"] {
        for &size in TINY {
            // The last is a valid header, but of another class.
            for fill in [0, usize::from(b'x'), header(size) ^ 1] {
                let case = bug("overrun_into_the_next_header", size, fill);
                assert_stops(&case.env(HEADER_MODE, mode), &["header overwritten"]);
            }
        }
    }
}

#[test]
fn writes_after_free_yield_no_wild_pointer() {
    for mode in ["FULL", "OFF"] {
        for size in [8, 100, 1039, 5000, 100 * KIB, 300 * KIB] {
            let case = bug("writes_after_free_yield_no_wild_pointer", size, 0);
            case.env(HEADER_MODE, mode).passes();
        }
    }
}

#[test]
fn tiny_misuse_stops_on_every_path_with_full_headers() {
    for settings in combinations_with(&[(HEADER_MODE, "FULL")]) {
        for size in [40, 800] {
            let with = |name| bug(name, size, header(size)).arg(16).envs(&settings);
            assert_stops(&with("double_free_at_once"), &["double free"]);
            assert_stops(&with("free_of_an_interior_pointer"), &["interior pointer"]);
        }
    }
}

#[test]
fn blocks_without_a_header_are_checked_in_every_mode() {
    for mode in ["LIGHT", "OFF"] {
        for &size in &ONE_OF_EACH_TIER[1..] {
            let with = |name| bug(name, size, 0).arg(16).env(HEADER_MODE, mode);
            assert_stops(&with("double_free_at_once"), &["double free"]);
            assert_stops(&with("free_of_an_interior_pointer"), &["interior pointer"]);
        }
    }
}

#[test]
fn report_mode_prints_the_line_ignores_the_call_and_goes_on() {
    for (name, fault) in [
        ("double_free_at_once", "double free"),
        ("double_free_much_later", "double free"),
        ("realloc_of_a_freed_block", "use of a freed block"),
        ("usable_size_of_a_freed_block", "use of a freed block"),
        ("free_of_an_interior_pointer", "interior pointer"),
        ("realloc_of_an_interior_pointer", "interior pointer"),
        ("free_of_a_stack_address", "invalid pointer"),
        ("free_of_a_static_address", "invalid pointer"),
    ] {
        for case in variants(name, ONE_OF_EACH_TIER) {
            let outcome = case.arg(16).env(ON_MISUSE, "report").succeeds();
            assert_names_one_of(&[fault], &outcome);
        }
    }
    let overrun = bug("overrun_into_the_next_header", 100, 0).env(ON_MISUSE, "report");
    assert_names_one_of(&["header overwritten"], &overrun.succeeds());
}
