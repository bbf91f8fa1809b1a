//! Each switch takes exactly its classes off their path, as the counters show.

use std::ops::RangeBounds;

use serde_json::Value;

use crate::harness::Case;
use crate::harness::settings::*;

const SMALLEST: [usize; 8] = [0, 16, 32, 48, 64, 128, 256, 512];
const LARGEST: [usize; 8] = [15, 31, 47, 63, 127, 255, 511, 1039];
const TYPICAL: [usize; 8] = [8, 24, 40, 56, 96, 192, 384, 768];
const FREE_PATHS: [&str; 4] = ["ultra", "direct", "cold", "monolithic"];
const HEADER_PATHS: [&str; 3] = ["hot", "slow", "unified"];
const PAIRS: u64 = 1000;

fn pairs_per_class(sizes: [usize; 8], settings: &[Setting]) -> Case {
    let case = Case::new("calls.c", "pairs_per_class").arg(PAIRS);
    sizes.into_iter().fold(case, Case::arg).envs(settings)
}

fn counters(sizes: [usize; 8], settings: &[Setting]) -> Value {
    let case = pairs_per_class(sizes, settings).env(STATS, "json");
    case.succeeds().json_report()
}

fn calls_of(class: usize) -> u64 {
    PAIRS * (class as u64 + 1)
}

fn count(counters: &Value) -> u64 {
    counters.as_u64().expect("a counter should be a number")
}

/// The path that a class's frees took. A stack starts out full, so a few may also be cold.
fn free_path(report: &Value, class: usize) -> &'static str {
    let paths = &report["classes"][class]["free_paths"];
    let mut taken = FREE_PATHS.to_vec();
    taken.retain(|&path| count(&paths[path]) > if path == "cold" { PAIRS / 100 } else { 0 });
    assert_eq!(taken.len(), 1, "C{class}: {paths}");
    taken[0]
}

#[track_caller]
fn assert_free_path(report: &Value, classes: impl RangeBounds<usize>, path: &str) {
    for class in (0..8).filter(|class| classes.contains(class)) {
        assert_eq!(free_path(report, class), path, "C{class}");
    }
}

#[track_caller]
fn assert_header_path(settings: &[Setting], path: &str) {
    let report = counters(TYPICAL, settings);
    for class in 0..8 {
        let paths = &report["classes"][class]["header_paths"];
        assert_eq!(paths[path], calls_of(class), "C{class} {settings:?} {paths}");
    }
}

#[track_caller]
fn assert_free_paths(settings: &[Setting], below_c7: &str, c7: &str) {
    for sizes in [SMALLEST, LARGEST] {
        let report = counters(sizes, settings);
        assert_free_path(&report, ..7, below_c7);
        assert_free_path(&report, 7.., c7);
    }
}

#[test]
fn by_default_c7_frees_are_ultra_and_the_others_direct() {
    assert_free_paths(&[], "direct", "ultra");
}

#[test]
fn hotcold_off_makes_every_free_monolithic() {
    assert_free_paths(&[(HOTCOLD, "0")], "monolithic", "monolithic");
}

#[test]
fn c7_ultra_off_moves_only_c7() {
    assert_free_paths(&[(C7_ULTRA, "0")], "direct", "cold");
}

#[test]
fn larson_fix_moves_all_but_c7() {
    assert_free_paths(&[(LARSON_FIX, "1")], "cold", "ultra");
}

#[test]
fn larson_fix_and_c7_ultra_off_move_every_class() {
    assert_free_paths(&[(LARSON_FIX, "1"), (C7_ULTRA, "0")], "cold", "cold");
}

#[test]
fn header_switches_leave_the_free_paths_alone() {
    for setting in [(HOTFULL, "0"), (HEADER_MODE, "OFF")] {
        let report = counters(TYPICAL, &[setting]);
        assert_free_path(&report, ..7, "direct");
        assert_free_path(&report, 7.., "ultra");
    }
}

#[test]
fn full_and_absent_headers_take_the_hot_path() {
    assert_header_path(&[], "hot");
    for mode in ["FULL", "OFF"] {
        for settings in combinations_with(&[(HOTFULL, "1"), (GUARD, "0"), (HEADER_MODE, mode)]) {
            assert_header_path(&settings, "hot");
        }
    }
}

#[test]
fn light_headers_and_the_guard_take_the_slow_path() {
    for cause in [(HEADER_MODE, "LIGHT"), (GUARD, "1")] {
        for settings in combinations_with(&[(HOTFULL, "1"), cause]) {
            assert_header_path(&settings, "slow");
        }
    }
}

#[test]
fn hotfull_off_makes_every_allocation_unified() {
    for settings in combinations_with(&[(HOTFULL, "0")]) {
        assert_header_path(&settings, "unified");
    }
}

#[test]
fn every_call_is_counted_once_under_every_combination() {
    for settings in combinations() {
        let report = counters(TYPICAL, &settings);
        for (calls, group, paths) in [
            ("frees", "free_paths", &FREE_PATHS[..]),
            ("allocs", "header_paths", &HEADER_PATHS[..]),
        ] {
            let cell = |class: usize, path: &str| count(&report["classes"][class][group][path]);
            for class in 0..8 {
                let sum: u64 = paths.iter().map(|path| cell(class, path)).sum();
                assert_eq!(sum, calls_of(class), "C{class} {group} {settings:?}");
                assert_eq!(report["classes"][class][calls], sum, "{settings:?}");
                assert_eq!(report["classes"][class]["class"], class);
            }
            for path in paths {
                let sum: u64 = (0..8).map(|class| cell(class, path)).sum();
                assert_eq!(report[group][path], sum, "{path} {settings:?}");
            }
        }
    }
}

#[test]
fn counts_stay_exact_across_threads_that_exit() {
    let report = |count: u64| {
        let case = Case::new("calls.c", "pairs_in_threads").arg(count);
        case.env(STATS, "json").succeeds().json_report()
    };
    // glibc allocates for each new thread, so compare two runs.
    let (few, many) = (report(1), report(50_001));
    for class in [5, 6] {
        for calls in ["allocs", "frees"] {
            let of = |report: &Value| count(&report["classes"][class][calls]);
            assert_eq!(of(&many) - of(&few), 200_000, "C{class} {calls}");
        }
    }
}

#[test]
fn the_text_report_has_the_same_counts() {
    let json = counters(TYPICAL, &[]);
    let text = pairs_per_class(TYPICAL, &[(STATS, "1")]).succeeds().stderr;
    let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).collect();
    for (group, paths) in [("free_paths", &FREE_PATHS[..]), ("header_paths", &HEADER_PATHS[..])] {
        for path in paths {
            let total = json[group][path].to_string();
            assert!(words.contains(path), "{path} in\n{text}");
            assert!(words.contains(&total.as_str()), "{path} {total} in\n{text}");
        }
    }
}

#[test]
fn the_debug_profile_takes_the_guard_and_larson_paths() {
    assert_header_path(&[(PROFILE, "DEBUG")], "slow");
    let report = counters(TYPICAL, &[(PROFILE, "DEBUG"), (GUARD, "0")]);
    assert_free_path(&report, ..7, "cold");
}
