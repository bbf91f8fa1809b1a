//! The figures that sum a run up. They are printed and saved, and the docs' tables do not need them.

use crate::arms::{GLIBC, MIMALLOC, RIVALS, Role};
use crate::results::{Entry, Outcome, Ratios, Results};
use crate::rows::{Group, LATENCY, MIXED, SCALING, STARTUP};

/// Below this, a peak is mostly the program's code and the allocator's start.
const LARGE_MIB: f64 = 10.0;

/// Its name, and its value if every run that it needs was made.
pub type Measure = (String, Option<f64>);

pub fn all(results: &Results, arm: &str) -> Vec<Measure> {
    let groups = [Group::Bound, Group::Programs, Group::Rust, Group::Cliffs, Group::Memory];
    let mut measures = Vec::new();
    for group in groups {
        measures.extend(against_rivals(results, group, arm));
    }
    let is_synthetic = |row: &&Outcome| matches!(row.group, Group::Bound | Group::Other);
    let rows = results.rows.iter().filter(is_synthetic).filter(|row| row.name != STARTUP);
    if results.row(LATENCY).is_some() {
        measures.extend(against_best(
            "allocator-bound, scaling, latency and drift rows",
            rows,
            arm,
        ));
    }
    measures.extend([Group::Bound, Group::Programs].map(|group| large_peaks(results, group, arm)));
    measures.extend(results.group(Group::Services).flat_map(|row| service(row, arm)));
    measures.extend(single_rows(results, arm));
    measures
}

fn against_rivals(results: &Results, group: Group, arm: &str) -> Vec<Measure> {
    let title = group.title();
    let mean = |rival| {
        let ratios = results.advantages(group, arm, Some(rival));
        (format!("{title}: against {rival}"), ratios.map(|ratios| ratios.mean()))
    };
    let each = results.arms(group, Role::Rival).into_iter().map(mean);
    each.chain(against_best(title, results.group(group), arm)).collect()
}

fn against_best<'a>(
    title: &str,
    rows: impl Iterator<Item = &'a Outcome>,
    arm: &str,
) -> [Measure; 2] {
    let ratios = Ratios::of(rows, |row| row.advantage(arm, None));
    [
        (format!("{title}: against each row's best rival"), ratios.as_ref().map(Ratios::mean)),
        (format!("{title}: the worst against its best rival"), ratios.as_ref().map(Ratios::least)),
    ]
}

pub fn large_peaks(results: &Results, group: Group, arm: &str) -> Measure {
    let is_small =
        |row: &Outcome, arm| row.of(arm, Entry::peak_mib).is_some_and(|it| it <= LARGE_MIB);
    let rows = results.group(group).filter(|row| !(is_small(row, arm) && is_small(row, MIMALLOC)));
    let ratios = Ratios::of(rows, |row| row.share(arm, MIMALLOC, Entry::peak_mib));
    let name = format!("{} above {LARGE_MIB} MiB: peak RSS over mimalloc's", group.title());
    (name, ratios.map(|ratios| ratios.mean()))
}

fn service(row: &Outcome, arm: &str) -> [Measure; 4] {
    let over_best = |cost| row.share(arm, row.best_rival(cost)?, cost);
    let shares = RIVALS.map(|rival| row.share(arm, rival, Entry::held_mib));
    let over_defaults = shares.into_iter().try_fold(0.0, |most, share| Some(share?.max(most)));
    [
        ("throughput against the best rival", row.advantage(arm, None)),
        ("peak memory over the best rival's", over_best(Entry::peak_mib)),
        ("quiet memory over the best rival's", over_best(Entry::held_mib)),
        ("quiet memory over the best rival's with its defaults", over_defaults),
    ]
    .map(|(name, value)| (format!("{}: {name}", row.name), value))
}

fn single_rows(results: &Results, arm: &str) -> Vec<Measure> {
    let tail = results.row(LATENCY).and_then(|row| row.share(arm, MIMALLOC, Entry::ns));
    let above_glibc = |cost| {
        let row = results.row(STARTUP)?;
        Some(row.of(arm, cost)? - row.of(GLIBC, cost)?)
    };
    let mut measures = vec![
        ("99.99th percentile of a call over mimalloc's".into(), tail),
        ("start-up: ms above glibc".into(), above_glibc(Entry::ns).map(|ns| ns / 1e6)),
        ("start-up: MiB above glibc".into(), above_glibc(Entry::peak_mib)),
    ];
    measures.extend(MIXED.map(|name| {
        let share = results.row(name).and_then(|row| row.share_above_floor(arm));
        (format!("{name}: time above the floor over the best rival's"), share)
    }));
    measures.extend(SCALING.map(|pattern| {
        let name = format!("{pattern}: growth of a call's cost over the best rival's");
        (name, growth(results, pattern, arm))
    }));
    measures
}

/// The best rival is the fastest at the tenfold scale. The one that grows least is no yardstick:
/// a high cost at both scales would win.
fn growth(results: &Results, pattern: &str, arm: &str) -> Option<f64> {
    let [small, large] = ["1x", "10x"].map(|scale| results.row(&format!("{pattern} {scale}")));
    let best = large?.best_rival(Entry::ns)?;
    Some(small?.advantage(arm, Some(best))? / large?.advantage(arm, Some(best))?)
}
