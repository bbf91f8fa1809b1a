//! The guard catches writes after free and one-byte overruns of tiny blocks.

use crate::harness::Case;
use crate::harness::settings::{GUARD, ON_MISUSE, PROFILE, combinations_with};

#[track_caller]
fn assert_stops(case: &Case, fault: &str) {
    let outcome = case.aborts();
    let line = format!("{fault} at {:#x}", outcome.figure("address"));
    assert_eq!(outcome.messages(), [line], "{outcome}");
}

fn write_after_free(size: usize, offset: usize) -> Case {
    let case = Case::new("guard.c", "write_after_free");
    case.arg(size).arg(offset)
}

#[test]
fn a_write_after_free_stops_under_every_combination() {
    for settings in combinations_with(&[(GUARD, "1")]) {
        for (size, offset) in [(1, 0), (100, 50), (1039, 1038)] {
            let case = write_after_free(size, offset).envs(&settings);
            assert_stops(&case, "write after free");
        }
    }
}

#[test]
fn a_one_byte_overrun_of_any_tiny_size_is_seen_under_every_combination() {
    for settings in combinations_with(&[(GUARD, "1")]) {
        let case = Case::new("guard.c", "overrun_every_size").envs(&settings);
        let outcome = case.env(ON_MISUSE, "report").succeeds();
        let messages = outcome.messages();
        assert_eq!(outcome.stdout.lines().count(), 1040);
        for (size, line) in outcome.stdout.lines().enumerate() {
            let address: usize = line.trim_start_matches("address ").parse().unwrap();
            let expected = format!("buffer overrun at {address:#x}");
            let found = messages.get(size).copied();
            assert_eq!(found, Some(&*expected), "{size} bytes, {settings:?}");
        }
    }
}

#[test]
fn realloc_checks_the_canary_and_moves_it() {
    for name in ["overrun_then_realloc", "overrun_after_shrinking"] {
        let case = Case::new("guard.c", name).env(GUARD, "1");
        assert_stops(&case, "buffer overrun");
    }
}

#[test]
fn a_freed_block_is_poisoned_and_held_back() {
    let case = Case::new("guard.c", "a_freed_block_is_poisoned_and_held_back");
    case.env(GUARD, "1").passes();
}

#[test]
fn the_guard_is_off_by_default_and_on_in_the_debug_profile() {
    let case = write_after_free(100, 50);
    case.passes();
    assert!(case.env(PROFILE, "DEBUG").aborts().messages()[0].starts_with("write after free"));
}
