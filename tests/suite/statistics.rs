//! The heap's figures through `hakmem.h`, the exit report and glibc's reporting functions.

use serde_json::Value;

use crate::harness::settings::{C7_ULTRA, HOTCOLD, LARSON_FIX, PROFILE, PURGE, STATS};
use crate::harness::{Case, Outcome};

cases!("statistics.c":
    live_bytes_follow_every_tier,
    live_bytes_follow_realloc,
    live_bytes_are_right_after_cross_thread_frees,
    figures_can_be_read_while_threads_allocate,
    the_peak_remembers_the_most_that_was_held,
    resident_and_mapped_bytes_agree_with_the_kernel,
    bins_add_up_to_the_totals,
    bin_stats_stay_within_the_capacity,
    json_is_cut_short_like_snprintf,
    mallinfo_tells_the_truth,
    malloc_info_may_write_to_a_stream_that_allocates,
);

fn case(name: &str) -> Case {
    Case::new("statistics.c", name)
}

/// Checks the JSON on stderr against the struct's figures, and returns it.
#[track_caller]
fn json_matching_the_struct(outcome: &Outcome) -> Value {
    let json = outcome.json_report();
    assert_eq!(json["version"], env!("CARGO_PKG_VERSION"));
    for name in ["live", "cached", "dirty", "resident", "mapped", "peak"] {
        assert_eq!(json["bytes"][name], outcome.figure(name), "{name}");
    }
    let bins = json["bins"].as_array().unwrap();
    let field = |bin: &Value, name: &str| bin[name].as_u64().expect(name);
    let bytes = |name| -> u64 { bins.iter().map(|it| field(it, name) * field(it, "size")).sum() };
    assert_eq!(json["bytes"]["cached"], bytes("cached"));
    assert!(bytes("live") >= 2000 * 700 && bytes("unused") > 0, "{json}");
    json
}

#[test]
fn cross_thread_frees_are_counted_on_every_free_path() {
    let settings = [(HOTCOLD, "0"), (LARSON_FIX, "1"), (C7_ULTRA, "0"), (PROFILE, "LEAN")];
    for setting in settings {
        let case = case("live_bytes_are_right_after_cross_thread_frees");
        case.envs(&[setting]).passes();
    }
}

#[test]
fn trim_turns_cached_and_dirty_bytes_to_zero() {
    let case = case("trim_turns_cached_and_dirty_bytes_to_zero");
    case.env(PURGE, "never").passes();
}

#[test]
fn json_matches_the_struct_and_has_no_counters_unless_asked() {
    let json = json_matching_the_struct(&case("heap_as_json").succeeds());
    for key in ["free_paths", "header_paths", "classes"] {
        assert_eq!(json.get(key), None);
    }
}

#[test]
fn the_json_report_at_exit_matches_the_struct() {
    let json = json_matching_the_struct(&case("heap_at_exit").env(STATS, "json").succeeds());
    assert_eq!(json["classes"][7]["allocs"], 3000);
    assert_eq!(json["classes"][7]["frees"], 1000);
}

#[test]
fn the_text_reports_give_the_live_bytes() {
    for case in [case("heap_by_malloc_stats"), case("heap_at_exit").env(STATS, "1")] {
        let outcome = case.succeeds();
        let live = outcome.figure("live").to_string();
        let mut numbers = outcome.stderr.split(|c: char| !c.is_ascii_digit());
        assert!(numbers.any(|number| number == live), "{outcome}");
    }
}

#[test]
fn malloc_info_is_xml_that_gives_the_live_bytes() {
    let outcome = case("heap_by_malloc_info").succeeds();
    let xml = roxmltree::Document::parse(&outcome.stderr).unwrap();
    assert!(xml.root_element().has_tag_name("malloc"), "{outcome}");
    let live = outcome.figure("live").to_string();
    let mut attributes = xml.descendants().flat_map(|node| node.attributes());
    assert!(attributes.any(|it| it.value() == live), "{outcome}");
}

#[test]
fn the_version_is_that_of_the_package() {
    assert_eq!(case("version").passes().stdout, env!("CARGO_PKG_VERSION"));
}
