//! How the variables are read: defaults, profiles, spellings and mistakes.

use std::collections::BTreeMap;

use crate::harness::settings::*;
use crate::harness::{Case, Outcome};

const BOOLEANS: [&str; 7] = [HOTCOLD, C7_ULTRA, LARSON_FIX, HOTFULL, GUARD, HUGE_PAGES, BACKGROUND];
const DEFAULTS: [Setting; 13] = [
    (HOTCOLD, "1"),
    (C7_ULTRA, "1"),
    (LARSON_FIX, "0"),
    (HOTFULL, "1"),
    (HEADER_MODE, "FULL"),
    (GUARD, "0"),
    (STATS, "0"),
    (ON_MISUSE, "abort"),
    (PROFILE, "DEFAULT"),
    (BACKGROUND, "0"),
    (HARD_LIMIT, "none"),
    (PURGE, "adaptive"),
    (HUGE_PAGES, "1"),
];

fn one_pair(variables: &[(&str, &str)]) -> Case {
    Case::new("calls.c", "one_pair").envs(variables)
}

fn verbose(variables: &[(&str, &str)]) -> Outcome {
    one_pair(variables).env(VERBOSE, "1").succeeds()
}

fn complaints(outcome: &Outcome) -> Vec<&str> {
    let mut messages = outcome.messages();
    messages.retain(|message| message.contains("is not valid"));
    messages
}

/// Checks that the settings in force are the defaults but for `changed`.
#[track_caller]
fn assert_in_force(outcome: &Outcome, changed: &[(&str, &str)]) {
    let expected: BTreeMap<_, _> = DEFAULTS.iter().chain(changed).copied().collect();
    for (name, value) in expected {
        let is_up_to_the_system = (name, value) == (HUGE_PAGES, "1");
        let value = if is_up_to_the_system { outcome.in_force("system.huge_pages") } else { value };
        assert_eq!(outcome.in_force(name), value, "{name}\n{outcome}");
    }
}

#[track_caller]
fn assert_read_as(variables: &[(&str, &str)], changed: &[(&str, &str)]) {
    let outcome = verbose(variables);
    assert!(complaints(&outcome).is_empty(), "{outcome}");
    assert_in_force(&outcome, changed);
}

#[test]
fn nothing_is_printed_by_default() {
    assert_eq!(Case::new("calls.c", "every_tier").passes().stdout, "");
}

#[test]
fn zero_and_empty_keep_the_reports_off() {
    for value in ["0", "off", "No", "", " "] {
        one_pair(&[(VERBOSE, value), (STATS, value)]).passes();
    }
}

#[test]
fn verbose_prints_the_version_and_then_the_defaults() {
    let outcome = verbose(&[]);
    let messages = outcome.messages();
    assert_eq!(messages.len(), outcome.stderr.lines().count(), "{outcome}");
    assert_eq!(messages[0], concat!("version ", env!("CARGO_PKG_VERSION")));
    assert_in_force(&outcome, &[]);
}

#[test]
fn booleans_are_read_as_people_type_them() {
    let on = ["1", "on", "ON", "true", "True", "yes", " YES ", "\t1\r\n"];
    let off = ["0", "off", "Off", "false", "FALSE", "no", " nO ", "0\r"];
    for (spellings, meaning) in [(on, "1"), (off, "0")] {
        for spelling in spellings {
            let with = |value| BOOLEANS.map(|name| (name, value));
            assert_read_as(&with(spelling), &with(meaning));
        }
    }
}

#[test]
fn words_are_read_in_any_case_and_with_spaces() {
    for (name, typed, meaning) in [
        (HEADER_MODE, "light", "LIGHT"),
        (HEADER_MODE, " Off ", "OFF"),
        (HEADER_MODE, "0", "OFF"),
        (HEADER_MODE, "Full\r", "FULL"),
        (ON_MISUSE, " REPORT", "report"),
        (PURGE, "Eager ", "eager"),
        (PURGE, "NEVER", "never"),
        (STATS, " JSON ", "json"),
        (STATS, "Yes", "1"),
        (PROFILE, " mixed_tinyv3_c7_safe ", "DEFAULT"),
        (PROFILE, "Default", "DEFAULT"),
        (PURGE, " 1.5 S", "1500ms"),
        (PURGE, "0s", "eager"),
        (SOFT_LIMIT, "512m", "536870912"),
        (SOFT_LIMIT, "Off", "none"),
        (HARD_LIMIT, "1.5 GiB\r", "1610612736"),
        ("HAKMEM_HEAP_PROFILE_RATE", "64k", "65536"),
        ("MALLOC_TRIM_THRESHOLD_", "-1", "-1"),
        ("MALLOC_PERTURB_", "0xa5", "165"),
    ] {
        assert_read_as(&[(name, typed)], &[(name, meaning)]);
    }
}

#[test]
fn empty_means_unset() {
    for blank in ["", "  "] {
        assert_read_as(&DEFAULTS.map(|(name, _)| (name, blank)), &[]);
    }
    let fast = [(PROFILE, "FAST"), (HEADER_MODE, "OFF")];
    assert_read_as(&[(PROFILE, "FAST"), (HEADER_MODE, "")], &fast);
}

#[test]
fn a_similar_name_is_another_variable() {
    let similar = [("HAKMEM_TINY_GUARD_", "1"), ("XHAKMEM_TINY_GUARD", "1")];
    assert_read_as(&similar, &[]);
}

#[test]
fn a_misspelt_name_gets_one_line_with_the_likely_one() {
    for (typed, meant) in [
        ("HAKMEM_PROFLIE", PROFILE),
        ("HAKMEM_STAT", STATS),
        ("HAKMEM_STAST", STATS),
        ("hakmem_stats", STATS),
        ("HACKMEM_STATS", STATS),
        ("HAKMEM_VERBOSE ", VERBOSE),
        ("HAKMEM_HUGEPAGE", HUGE_PAGES),
        ("HAKMEM_HEADER_MODE", HEADER_MODE),
        ("HAKMEM_LIMIT_HARD", HARD_LIMIT),
        ("HAKMEM_HEAP_PROFILER", "HAKMEM_HEAP_PROFILE"),
    ] {
        let outcome = one_pair(&[(typed, "1")]).succeeds();
        let line = format!("hakmem: {typed} is unknown and ignored; did you mean {meant}?\n");
        assert_eq!(outcome.stderr, line);
    }
}

#[test]
fn other_programs_variables_get_no_line() {
    let long = format!("HAKMEM_{}", "STATS_".repeat(1000));
    let ours = ["", "_", "_HOME", "_LIB", "_LIBRARY", "_VERSION", "_SPEED", "_STATS_FILE"];
    let names = ours.map(|name| format!("HAKMEM{name}"));
    let names = names.iter().map(String::as_str).chain(["HADOOP_PROFILE", "HASH", &long]);
    names.fold(one_pair(&[("HAKMEM_PROFLIE", "")]), |case, name| case.env(name, "1")).passes();
}

#[test]
fn the_profile_signal_alone_writes_a_profile_in_the_working_directory() {
    let directory = tempfile::tempdir().unwrap();
    let case = Case::new("settings.c", "raise_usr2").env("HAKMEM_HEAP_PROFILE_SIGNAL", "USR2");
    let outcome = case.directory(directory.path()).succeeds();
    let path = format!("{}/hakmem.heap", directory.path().canonicalize().unwrap().display());
    let line = format!("HAKMEM_HEAP_PROFILE is not set, so heap profiles go to {path}.PID");
    assert_eq!(outcome.messages(), [line]);
    assert!(std::fs::metadata(format!("{path}.{}", outcome.figure("pid"))).unwrap().len() > 0);
}

#[test]
fn the_profile_signal_with_the_profile_off_gets_one_line() {
    let variables = [("HAKMEM_HEAP_PROFILE_SIGNAL", "USR2"), ("HAKMEM_HEAP_PROFILE", "off")];
    let line = "HAKMEM_HEAP_PROFILE_SIGNAL is ignored, because HAKMEM_HEAP_PROFILE is off";
    assert_eq!(one_pair(&variables).succeeds().messages(), [line]);
}

#[test]
fn a_bad_value_gets_one_line_and_the_default() {
    for (name, default) in DEFAULTS {
        let outcome = one_pair(&[(name, "1x")]).succeeds();
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        let opening = format!("{name}=1x is not valid; accepted: ");
        let accepted = outcome.messages()[0].strip_prefix(&opening);
        assert!(accepted.is_some_and(|it| it.contains(default)), "{outcome}");
        assert_in_force(&verbose(&[(name, "1x")]), &[]);
    }
}

#[test]
fn a_long_or_multi_line_value_still_gets_one_whole_line() {
    for value in [&"x".repeat(100_000), "o\nn", "ja\u{2713}"] {
        let outcome = one_pair(&[(GUARD, value)]).succeeds();
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        assert_eq!(complaints(&outcome).len(), 1, "{outcome}");
    }
}

#[test]
fn each_profile_changes_its_own_defaults() {
    let profiles: [&[Setting]; 4] = [
        &[(PROFILE, "SERVER"), (BACKGROUND, "1")],
        &[(PROFILE, "FAST"), (HEADER_MODE, "OFF")],
        &[(PROFILE, "DEBUG"), (GUARD, "1"), (LARSON_FIX, "1")],
        &[(PROFILE, "LEAN"), (PURGE, "eager"), (HUGE_PAGES, "0")],
    ];
    for changed in profiles {
        assert_read_as(&[(PROFILE, &changed[0].1.to_lowercase())], changed);
    }
}

#[test]
fn a_variable_wins_over_the_profile_in_either_order() {
    let expected = [(PROFILE, "DEBUG"), (LARSON_FIX, "1")];
    assert_read_as(&[(PROFILE, "DEBUG"), (GUARD, "0")], &expected);
    assert_read_as(&[(GUARD, "0"), (PROFILE, "DEBUG")], &expected);
}

#[test]
#[ignore = "needs root, to change its group"]
fn a_setgid_process_gets_the_defaults() {
    let variables = [(VERBOSE, "1"), (HEADER_MODE, "OFF")];
    let case = Case::linked("calls.c", "exec_as_setgid").envs(&variables);
    let outcome = case.succeeds();
    // Only the process before the exec speaks.
    assert_eq!(outcome.stderr.matches("hakmem: version").count(), 1);
    assert_eq!(outcome.figure("usable"), 31);
}
