//! The schedule and the arithmetic, on made-up figures.

use crate::arms::{Arm, FLOOR, GLIBC, HAKMEM, MIMALLOC, Role};
use crate::compare::{Attempt, Compare, Runner};
use crate::measures;
use crate::publish::replace_block;
use crate::race::Plan;
use crate::results::{Entry, Outcome, Results, Run, Sitting};
use crate::rows::{Group, Length, OPERATIONS, Row};
use anyhow::{Result, anyhow};
use hakmem_cli::report::Sample;
use std::path::Path;

const FAILED: f64 = 0.0;

/// With the times of glibc, mimalloc, hakmem and the floor.
fn outcome(name: &str, group: Group, times: [f64; 4]) -> Outcome {
    let roles = [Role::Rival, Role::Rival, Role::Candidate, Role::Extra];
    let arms = [GLIBC, MIMALLOC, HAKMEM, FLOOR].into_iter().zip(roles).zip(times);
    let entry = |((arm, role), ns)| Entry {
        runs: vec![Run { ns, seconds: 1.0, operations: 0, peak_mib: ns }],
        failure: (ns == FAILED).then(|| "crashed".into()),
        ..Entry::new(arm, role)
    };
    Outcome { name: name.into(), group, sitting: name.into(), entries: arms.map(entry).collect() }
}

fn results(rows: Vec<Outcome>) -> Results {
    let sitting =
        |row: &Outcome| Sitting { started: row.sitting.clone(), seconds: 0, machine: vec![] };
    Results { standard: true, sittings: rows.iter().map(sitting).collect(), rows }
}

fn measure(rows: Vec<Outcome>, name: &str) -> Option<f64> {
    let measures = measures::all(&results(rows), HAKMEM);
    let (_, value) = measures.iter().find(|measure| measure.0.contains(name)).unwrap();
    value.map(|value| (value * 1e6).round() / 1e6)
}

fn a_win_and(other: [f64; 4]) -> Vec<Outcome> {
    vec![outcome("win", Group::Bound, [9.0, 8.0, 1.0, 0.1]), outcome("other", Group::Bound, other)]
}

#[test]
fn rows_are_averaged_geometrically_against_each_rival_and_the_best() {
    let rows = || a_win_and([2.0, 3.0, 4.0, 0.1]);
    assert_eq!(measure(a_win_and([2.0, 3.0, 8.0, 0.1]), "against glibc"), Some(1.5));
    assert_eq!(measure(rows(), "against each row's best"), Some(2.0));
    assert_eq!(measure(rows(), "the worst"), Some(0.5));
}

#[test]
fn a_failed_run_is_not_left_out_of_a_mean() {
    assert_eq!(measure(a_win_and([2.0, 3.0, FAILED, 0.1]), "against glibc"), None);
    assert_eq!(measure(a_win_and([FAILED, 3.0, 1.0, 0.1]), "against each row's best"), None);
}

#[test]
fn peak_rss_counts_the_rows_where_either_side_is_large() {
    assert_eq!(measure(a_win_and([1.0, 5.0, 15.0, 1.0]), "peak RSS"), Some(3.0));
}

#[test]
fn mixed_is_judged_by_its_time_above_the_floor() {
    let mixed = outcome("mixed small", Group::Bound, [20.0, 15.0, 13.0, 10.0]);
    assert_eq!(measure(vec![mixed], "mixed small"), Some(0.6));
}

#[test]
fn scaling_is_judged_against_the_fastest_rival_at_the_larger_scale() {
    let rows = vec![
        outcome("live-scaling 1x", Group::Other, [9.0, 2.0, 1.0, 0.1]),
        outcome("live-scaling 10x", Group::Other, [9.0, 4.0, 3.0, 0.1]),
    ];
    assert_eq!(measure(rows, "live-scaling"), Some(1.5));
}

#[test]
fn a_merge_replaces_whole_groups_and_forgets_their_sittings() {
    let row = |name, group| outcome(name, group, [1.0; 4]);
    let mut published = results(vec![row("old", Group::Bound), row("kept", Group::Programs)]);
    published.merge(&results(vec![row("new", Group::Bound)]));
    assert!(published.rows.iter().map(|row| &row.name).eq(["new", "kept"]));
    assert!(published.sittings.iter().map(|it| &it.started).eq(["kept", "new"]));
}

/// Each arm's run takes a time to start and a time for each operation.
struct Model;

impl Runner for Model {
    fn run(&self, arm: &Arm, command: &[String], check: bool) -> Result<Attempt> {
        let operations: f64 = command[0].parse()?;
        let (start, ns) = match arm.name.as_str() {
            HAKMEM => (0.005, 10.0),
            MIMALLOC => (0.0, 12.0),
            GLIBC => (0.0, 300.0),
            "tcmalloc" => (0.3, 40.0),
            _ if check => return Ok(Err(anyhow!("its library lacks aligned_alloc"))),
            _ => (0.0, 1.0),
        };
        let seconds = start + operations * ns / 1e9;
        let output = Some(format!("Throughput = {} ops/s", operations / seconds));
        Ok(Ok(Sample { seconds, output, ..Sample::default() }))
    }
}

fn race(arms: &[&str]) -> Outcome {
    let arms = arms.iter().map(|name| Arm::named(name, Path::new("peers"))).collect();
    let length = Some(Length { least: 1_000_000, step: 1000 });
    let row = Row { length, ..Row::new("row", Group::Bound, arms, &[OPERATIONS]) };
    Plan { runner: &Model, runs: 3, seconds: 0.3 }.race(&[row], "now").unwrap().remove(0)
}

#[test]
fn a_row_lasts_long_enough_and_only_a_slow_rival_gets_less() {
    let row = race(&[GLIBC, MIMALLOC, "tcmalloc", HAKMEM]);
    let [slow, close, cold, ours] = [0, 1, 2, 3].map(|index| &row.entries[index].runs);
    assert_eq!([slow.len(), close.len(), cold.len(), ours.len()], [1, 3, 1, 3]);
    assert!((0.3..0.4).contains(&ours[0].seconds), "{}", ours[0].seconds);
    assert!((0.9..2.0).contains(&slow[0].seconds), "{}", slow[0].seconds);
    assert_eq!(slow[0].ns.round(), 300.0);
    assert_eq!(close[0].operations, ours[0].operations);
    // A slow start makes this one look slower in its trial than it is.
    assert!((0.9..1.2).contains(&cold[0].seconds), "{}", cold[0].seconds);
}

#[test]
fn a_rival_that_lacks_a_call_leaves_the_row_without_a_best() {
    let row = race(&["jemalloc", MIMALLOC, HAKMEM]);
    assert!(row.failures().eq(["row on jemalloc: its library lacks aligned_alloc"]));
    assert_eq!(row.advantage(HAKMEM, None), None);
}

#[test]
fn a_comparison_that_ends_by_a_signal_ends_the_suite() {
    let hakmem = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/interrupted.sh").into();
    let runner = Compare { hakmem, turns: "unused".into() };
    let ended = runner.run(&Arm::new(GLIBC, Role::Rival, GLIBC), &[], false);
    assert!(ended.unwrap_err().to_string().contains("ended by signal"));
}

#[test]
fn only_the_marked_block_is_rewritten() {
    let page = "a <!-- x:start -->old<!-- x:end --> b";
    let expected = "a <!-- x:start -->\n\nnew\n\n<!-- x:end --> b";
    assert_eq!(replace_block(page, "x", "new").unwrap(), expected);
    assert!(replace_block(page, "y", "new").is_err());
}
