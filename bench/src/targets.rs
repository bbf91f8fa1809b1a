//! The project's performance targets, judged on a run's results.

use crate::arms::{FAST, GLIBC, HAKMEM, MIMALLOC, RIVALS};
use crate::results::Results;
use crate::rows::{Group, MIXED, SCALING, STARTUP};

pub const SETS: [(Group, &str); 2] =
    [(Group::Bound, "allocator-bound rows"), (Group::Programs, "real programs")];

/// The least ratio to the best rival that any one row may have.
const LEAST_ROW_RATIO: f64 = 0.95;

#[derive(Clone, Copy)]
pub enum Better {
    Higher,
    Lower,
}

pub struct Target {
    pub measure: String,
    pub unit: &'static str,
    pub better: Better,
    pub must: f64,
    pub aim: Option<f64>,
    /// With default settings, and with the `FAST` profile.
    pub values: [Option<f64>; 2],
    /// Which of the values is judged.
    pub judged: usize,
}

impl Target {
    fn new(
        measure: String,
        better: Better,
        must: f64,
        value: impl Fn(&str) -> Option<f64>,
    ) -> Self {
        let values = [value(HAKMEM), value(FAST)];
        Self { measure, unit: "x", better, must, aim: None, values, judged: 0 }
    }

    fn aiming_at(self, aim: f64) -> Self {
        Self { aim: Some(aim), ..self }
    }

    fn in_unit(self, unit: &'static str) -> Self {
        Self { unit, ..self }
    }

    pub fn verdict(&self) -> &'static str {
        let Some(value) = self.values[self.judged] else {
            return "not measured";
        };
        let reaches = |bound: f64| match self.better {
            Better::Higher => value >= bound,
            Better::Lower => value <= bound,
        };
        match (reaches(self.must), self.aim.is_some_and(reaches)) {
            (false, _) => "NOT MET",
            (true, false) => "met",
            (true, true) => "met, aim too",
        }
    }
}

pub fn all(results: &Results) -> Vec<Target> {
    let [bound, programs] = SETS;
    let mut targets = Vec::new();
    targets.extend(against_each_rival(results, bound, 1.5, 2.0));
    targets.push(worst_row(results, bound).aiming_at(1.2));
    targets.extend(MIXED.map(|row| above_floor(results, row)));
    targets.extend(against_each_rival(results, programs, 1.02, 1.10));
    targets.push(worst_row(results, programs).aiming_at(1.0));
    targets.extend(SETS.into_iter().flat_map(|set| peak_rss(results, set)));
    targets.extend(startup(results));
    targets.extend(SCALING.map(|pattern| scaling(results, pattern)));
    targets
}

type Set = (Group, &'static str);

fn against_each_rival(results: &Results, (group, set): Set, must: f64, aim: f64) -> [Target; 5] {
    RIVALS.map(|rival| {
        let mean = |arm: &str| Some(results.speed_ratios(group, arm, rival)?.geometric_mean());
        let measure = format!("{set}: geometric mean against {rival}");
        Target::new(measure, Better::Higher, must, mean).aiming_at(aim)
    })
}

fn worst_row(results: &Results, (group, set): Set) -> Target {
    let ratios = |arm: &str| results.ratios(group, |outcome| outcome.against_best(arm));
    let short = ratios(HAKMEM).map_or(String::new(), |ratios| {
        format!(" ({} below {LEAST_ROW_RATIO}x)", ratios.count_below(LEAST_ROW_RATIO))
    });
    let measure = format!("{set}: the worst against its best rival{short}");
    Target::new(measure, Better::Higher, LEAST_ROW_RATIO, |arm| Some(ratios(arm)?.least()))
}

fn above_floor(results: &Results, row: &str) -> Target {
    let measure = format!("{row}: time above the floor, against the best rival's");
    let share = |arm: &str| results.row(row)?.share_above_floor(arm);
    Target::new(measure, Better::Lower, 2.0 / 3.0, share).aiming_at(0.5)
}

fn peak_rss(results: &Results, (group, set): Set) -> [Target; 2] {
    let target = |whose: &str, must| {
        let measure = format!("{set}: {whose}peak RSS against mimalloc");
        let mean = |arm: &str| results.mean_rss_ratio(group, arm, MIMALLOC);
        Target::new(measure, Better::Lower, must, mean).aiming_at(0.9)
    };
    [target("", 1.05), Target { judged: 1, ..target("FAST's ", 1.0) }]
}

fn startup(results: &Results) -> [Target; 2] {
    let row = results.row(STARTUP);
    let time = |arm: &str| Some(1e3 * (row?.seconds(arm)? - row?.seconds(GLIBC)?));
    let rss = |arm: &str| Some(row?.rss_kib(arm)? - row?.rss_kib(GLIBC)?);
    [
        Target::new("start-up: time above glibc".into(), Better::Lower, 0.3, time).in_unit(" ms"),
        Target::new("start-up: RSS above glibc".into(), Better::Lower, 500.0, rss).in_unit(" KiB"),
    ]
}

/// The best rival is the fastest at the tenfold scale. The one that grows least is no yardstick:
/// a high cost at both scales would win.
fn scaling(results: &Results, pattern: &str) -> Target {
    let growth = |arm: &str| {
        let best = results.row(&format!("{pattern} 10x"))?.best_rival()?;
        Some(results.growth(pattern, arm)? / results.growth(pattern, best)?)
    };
    let measure = format!("{pattern}: growth of a call's cost, against the best rival's");
    Target::new(measure, Better::Lower, 1.0, growth)
}
