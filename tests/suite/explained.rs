//! `DEBUG` and guard pages catch bugs in blocks of every size, and say whose they are.

use crate::harness::settings::*;
use crate::harness::{Case, KIB, MIB, Outcome, build, variant};

const DEBUG: Setting = (PROFILE, "DEBUG");
const EVERY_BLOCK: Setting = (GUARD_PAGES, "1");
/// Tiny and mid. They include sizes that fill their slots when nothing guards them.
const IN_SLABS: [usize; 7] = [1, 1039, 1040, 2 * KIB, 2 * KIB + 64, 4 * KIB, 200 * KIB];
const BIG: [usize; 4] = [256 * KIB + 64, MIB, MIB - 53 * 64, 100 * MIB];

const ALLOCATED: (&str, &str) = ("allocated at", "make_block");
const FREED: (&str, &str) = ("freed at", "drop_block");
const FOUND: (&str, &str) = ("found in the call at", "drop_again");
const WRITTEN: (&str, &str) = ("accessed at", "poke");
const READ: (&str, &str) = ("accessed at", "peek");

fn every_size() -> impl Iterator<Item = usize> {
    IN_SLABS.into_iter().chain(BIG)
}

fn bug(name: &str, setting: Setting, size: usize, offset: usize) -> Case {
    Case::new("explained.c", name).arg(size).arg(offset).envs(&[setting])
}

/// Each stack's title and functions.
fn stacks(outcome: &Outcome) -> Vec<(&str, Vec<&str>)> {
    let mut stacks: Vec<(_, Vec<_>)> = Vec::new();
    for line in outcome.messages().into_iter().skip(2).map(str::trim) {
        match line.strip_suffix(':') {
            Some(title) => stacks.push((title, Vec::new())),
            None => stacks.last_mut().unwrap().1.push(line.split(' ').nth(1).unwrap()),
        }
    }
    stacks
}

/// The report has exactly these stacks, each starting in that function.
#[track_caller]
fn assert_explains(
    outcome: &Outcome,
    fault: &str,
    (size, offset): (usize, isize),
    expected: &[(&str, &str)],
) {
    let block = outcome.figure("address");
    let address = if fault == "interior pointer" { block + offset as usize } else { block };
    let state = if expected.contains(&FREED) { "freed" } else { "live" };
    let heading = [
        format!("{fault} at {address:#x}"),
        format!("  offset {offset} of a {state} block of {size} bytes at {block:#x}"),
    ];
    assert_eq!(outcome.messages().into_iter().take(2).collect::<Vec<_>>(), heading, "{outcome}");
    let firsts: Vec<_> = stacks(outcome).into_iter().map(|(title, it)| (title, it[0])).collect();
    assert_eq!(firsts, expected, "{outcome}");
}

#[track_caller]
fn assert_stops(
    (name, setting): (&str, Setting),
    (size, offset): (usize, usize),
    fault: &str,
    stacks: &[(&str, &str)],
) {
    let outcome = bug(name, setting, size, offset).aborts();
    assert_explains(&outcome, fault, (size, offset as isize), stacks);
    assert!(!outcome.stdout.contains("survived"), "late\n{outcome}");
}

#[test]
fn debug_finds_a_write_after_free_of_any_size_and_blames_no_bystander() {
    for name in ["write_after_free", "write_after_free_then_churn"] {
        for size in every_size() {
            let first = usize::from(!BIG.contains(&size));
            let stacks = &[WRITTEN, FREED, ALLOCATED][first..];
            for offset in [0, size / 2, size - 1] {
                assert_stops((name, DEBUG), (size, offset), "write after free", stacks);
            }
        }
    }
}

#[test]
fn debug_finds_an_overrun_of_any_size() {
    for size in every_size().chain([0]) {
        for len in [1, 16] {
            let outcome = bug("overrun", DEBUG, size, size + len - 1).aborts();
            assert_explains(&outcome, "buffer overrun", (size, size as isize), &[FOUND, ALLOCATED]);
        }
    }
}

#[test]
fn the_canary_follows_a_block_that_is_resized() {
    for (old, new) in [(4000, 4001), (4000, 3900), (MIB, MIB + 1), (4 * MIB, MIB), (MIB, 3 * MIB)] {
        let outcome = bug("overrun_after_resizing", DEBUG, new, old).aborts();
        let stacks = [FOUND, ("allocated at", "overrun_after_resizing")];
        assert_explains(&outcome, "buffer overrun", (new, new as isize), &stacks);
    }
}

#[test]
fn bad_frees_are_explained() {
    for setting in [DEBUG, EVERY_BLOCK] {
        for size in every_size().skip(1) {
            let stacks = [FOUND, FREED, ALLOCATED];
            assert_stops(("double_free", setting), (size, 0), "double free", &stacks);
            let inside = (size, size / 32 * 16);
            assert_stops(
                ("interior_free", setting),
                inside,
                "interior pointer",
                &[FOUND, ALLOCATED],
            );
        }
    }
}

#[test]
fn debug_tells_similar_stacks_apart() {
    let outcome = bug("double_free_among_similar_stacks", DEBUG, 40, 0).aborts();
    let (_, allocated) = stacks(&outcome).pop().unwrap();
    assert_eq!(allocated[..2], ["through_a_wrapper", "guilty_caller"], "{outcome}");
}

#[test]
fn guard_pages_stop_reads_and_writes_after_free_at_the_access() {
    for size in every_size() {
        for (name, fault, access) in [
            ("read_after_free", "read after free", READ),
            ("write_after_free", "write after free", WRITTEN),
        ] {
            assert_stops((name, EVERY_BLOCK), (size, size - 1), fault, &[access, FREED, ALLOCATED]);
        }
    }
}

#[test]
fn guard_pages_stop_an_access_past_the_end_and_a_canary_covers_the_rest() {
    for size in every_size().chain([0]) {
        let (end, fault) = (size.next_multiple_of(16), "buffer overrun");
        let read = ("read_past_the_end", EVERY_BLOCK);
        assert_stops(read, (size, end), "buffer overread", &[READ, ALLOCATED]);
        assert_stops(("overrun", EVERY_BLOCK), (size, end), fault, &[WRITTEN, ALLOCATED]);
        if size != end {
            assert_stops(("overrun", EVERY_BLOCK), (size, size), fault, &[FOUND, ALLOCATED]);
        }
    }
    for (size, witness) in [(100, FOUND), (64 * KIB, WRITTEN)] {
        let outcome = bug("underrun", EVERY_BLOCK, size, 8).aborts();
        assert_explains(&outcome, "buffer underrun", (size, -8), &[witness, ALLOCATED]);
    }
}

#[test]
fn a_child_explains_a_block_of_its_parent() {
    let name = "write_after_free_in_a_child";
    assert_stops((name, DEBUG), (100, 7), "write after free", &[FREED, ALLOCATED]);
    assert_stops((name, EVERY_BLOCK), (100, 7), "write after free", &[WRITTEN, FREED, ALLOCATED]);
}

#[test]
fn report_mode_goes_on_after_an_access() {
    for (setting, size) in [(DEBUG, MIB), (EVERY_BLOCK, 100)] {
        let case = bug("write_after_free_then_churn", setting, size, 7);
        let outcome = case.env(ON_MISUSE, "report").succeeds();
        assert_explains(&outcome, "write after free", (size, 7), &[WRITTEN, FREED, ALLOCATED]);
    }
}

#[test]
fn the_programs_own_handler_gets_its_faults_and_hakmem_still_gets_its_own() {
    let first = variant::shared_object("first.c", "first_before_handlers", &["-Wl,-z,initfirst"]);
    for setting in [DEBUG, EVERY_BLOCK] {
        let case = |name| bug(name, setting, MIB, 7);
        for case in [
            case("a_later_handler"),
            case("an_earlier_handler").preloads(&[build::library(), &first]),
            case("a_handler_set_by_signal"),
            case("a_handler_that_a_vfork_child_resets"),
        ] {
            let outcome = case.aborts();
            assert_eq!(outcome.figure("recovered"), 1);
            assert_explains(&outcome, "write after free", (MIB, 7), &[WRITTEN, FREED, ALLOCATED]);
        }
        case("other_faults_still_end_the_program").passes();
    }
}

#[test]
fn only_a_handler_that_steps_over_a_bad_read_keeps_the_program_going() {
    let case = |name| bug(name, EVERY_BLOCK, 100, 7);
    let survivor = case("a_read_that_the_handler_steps_over").succeeds();
    for outcome in [survivor, case("a_read_that_the_handler_returns_to").aborts()] {
        assert_explains(&outcome, "read after free", (100, 7), &[READ, FREED, ALLOCATED]);
    }
}

#[test]
fn guard_pages_take_a_bounded_number_of_mappings() {
    for size in [100, 5000] {
        let mappings =
            bug("mappings_are_bounded", EVERY_BLOCK, size, 0).passes().figure("mappings");
        assert!((4096..16_500).contains(&mappings), "{mappings}");
    }
}

#[test]
fn freed_blocks_are_not_live_and_what_is_held_is_bounded_in_bytes() {
    for (size, bound) in [(1000, 6), (100 * KIB, 20), (3 * MIB, 64)] {
        let outcome = bug("what_is_held_is_bounded", DEBUG, size, 3 * bound * MIB).passes();
        assert!((bound * MIB / 2..bound * MIB).contains(&outcome.figure("cached")), "{outcome}");
    }
    let outcome = bug("what_is_held_is_bounded", DEBUG, 40 * MIB, 240 * MIB).passes();
    assert!(outcome.figure("resident") < 64 * MIB, "{outcome}");
    for (size, total) in [(4000, 40 * MIB), (3 * MIB, 60 * MIB)] {
        let outcome = bug("what_is_held_is_bounded", EVERY_BLOCK, size, total).passes();
        assert!(outcome.figure("resident") < 24 * MIB, "{outcome}");
    }
}

#[test]
fn the_hard_limit_counts_live_blocks_and_not_held_ones() {
    for setting in [DEBUG, EVERY_BLOCK] {
        bug("held_blocks_make_way_for_live_ones", setting, 0, 0).env(HARD_LIMIT, "48M").passes();
    }
}

#[test]
fn one_allocation_in_n_is_fenced_whatever_its_size() {
    for size in [20, 3001] {
        let count =
            |n| bug("count_fenced_blocks", (GUARD_PAGES, n), size, 0).passes().figure("fenced");
        assert_eq!(count("0"), 0);
        // Five standard deviations.
        assert!((1870..2130).contains(&count("100")));
        assert!((21..60).contains(&count(" On ")));
    }
}
