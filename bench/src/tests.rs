//! The arithmetic from reports to verdicts, on made-up figures.

use crate::arms::{FLOOR, GLIBC, HAKMEM, MIMALLOC};
use crate::publish::replace_block;
use crate::results::{Outcome, Results};
use crate::rows::{Group, Row};
use crate::targets;
use hakmem_cli::report::{ArmReport, Measured, Report, Sample};
use hakmem_cli::stats::Metric;

const ARMS: [&str; 4] = [GLIBC, MIMALLOC, HAKMEM, FLOOR];
const FAILED: f64 = 0.0;

/// One time for each of `ARMS`.
fn outcome(name: &str, group: Group, times: [f64; 4]) -> Outcome {
    let arm = |seconds: f64| {
        let sample = Sample { seconds, peak_rss_kib: 1024, ..Sample::default() };
        ArmReport {
            name: String::new(),
            library: None,
            settings: Default::default(),
            failure: (seconds == FAILED).then(|| "crashed".into()),
            measured: Measured::of(vec![sample; 2]).filter(|_| seconds != FAILED),
            difference: None,
        }
    };
    let report = Report {
        version: String::new(),
        command: Vec::new(),
        metric: Metric::Seconds,
        runs: 2,
        arms: times.map(arm).into(),
        notes: Vec::new(),
    };
    Outcome { row: Row::new(name, group, &[]), arms: ARMS.map(String::from).into(), report }
}

fn assert_target(outcomes: Vec<Outcome>, measure: &str, value: Option<f64>, verdict: &str) {
    let results =
        Results { machine: Vec::new(), arms: Vec::new(), runs: 2, whole_suite: true, outcomes };
    let targets = targets::all(&results);
    let target = targets.iter().find(|target| target.measure.contains(measure)).unwrap();
    assert_eq!(target.values[0].map(|found| (found * 1e6).round() / 1e6), value);
    assert_eq!(target.verdict(), verdict);
}

fn a_win_and_a_loss(hakmem_in_the_loss: f64) -> Vec<Outcome> {
    vec![
        outcome("win", Group::Bound, [9.0, 8.0, 1.0, 0.1]),
        outcome("loss", Group::Bound, [2.0, 3.0, hakmem_in_the_loss, 0.1]),
    ]
}

#[test]
fn rows_are_averaged_geometrically() {
    assert_target(a_win_and_a_loss(8.0), "against glibc", Some(1.5), "met");
    assert_target(a_win_and_a_loss(2.0), "against glibc", Some(3.0), "met, aim too");
}

#[test]
fn one_lost_row_misses_the_target_for_each_row() {
    assert_target(a_win_and_a_loss(4.0), "best rival (1 below", Some(0.5), "NOT MET");
}

#[test]
fn a_failed_row_is_not_left_out_of_a_mean() {
    assert_target(a_win_and_a_loss(FAILED), "against glibc", None, "not measured");
}

#[test]
fn mixed_is_judged_by_its_time_above_the_floor() {
    let mixed = outcome("mixed small", Group::Bound, [20.0, 15.0, 13.0, 10.0]);
    assert_target(vec![mixed], "mixed small", Some(0.6), "met");
}

#[test]
fn scaling_is_judged_against_the_fastest_rival_at_the_larger_scale() {
    let outcomes = vec![
        outcome("live-scaling 1x", Group::Other, [9.0, 2.0, 1.0, 0.1]),
        outcome("live-scaling 10x", Group::Other, [9.0, 4.0, 3.0, 0.1]),
    ];
    assert_target(outcomes, "live-scaling", Some(1.5), "NOT MET");
}

#[test]
fn a_throughput_row_becomes_a_time() {
    let mut row = outcome("rates", Group::Bound, [50.0, 100.0, 200.0, 400.0]);
    row.row.operations = Some(100.0);
    assert_eq!(row.seconds(HAKMEM), Some(0.5));
    assert_eq!(row.against_best(HAKMEM), Some(2.0));
}

#[test]
fn only_the_marked_block_is_rewritten() {
    let page = "a <!-- x:start -->old<!-- x:end --> b";
    let expected = "a <!-- x:start -->\n\nnew\n\n<!-- x:end --> b";
    assert_eq!(replace_block(page, "x", "new").unwrap(), expected);
    assert!(replace_block(page, "y", "new").is_err());
}
