//! What the suite measured, and the ratios that follow from it.
//!
//! A figure is `None` where an arm failed or did not run, and so is everything computed from it:
//! a mean never leaves out a row.

use crate::arms::{FLOOR, Role};
use crate::rows::Group;
use hakmem_cli::stats::{Summary, geometric_mean};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    /// Whole groups ran with the usual options, as they must for the docs.
    pub standard: bool,
    pub sittings: Vec<Sitting>,
    pub rows: Vec<Outcome>,
}

/// One start of the driver.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sitting {
    pub started: String,
    pub seconds: u64,
    /// Hardware and versions, as names and values.
    pub machine: Vec<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub name: String,
    pub group: Group,
    /// When its sitting started.
    pub sitting: String,
    pub entries: Vec<Entry>,
}

/// One arm on one row.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub arm: String,
    pub role: Role,
    pub runs: Vec<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    /// The row's figure: the time of an operation, a request or the whole process.
    pub ns: f64,
    pub seconds: f64,
    /// Zero if the row has no length to choose.
    pub operations: u64,
    pub peak_mib: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Memory {
    pub held_mib: f64,
    pub peak_mib: f64,
    /// A service's RSS, every `TIMELINE_STEP` seconds.
    pub timeline_mib: Vec<f64>,
}

pub const TIMELINE_STEP: f64 = 0.1;

/// Something of which less is better.
pub type Cost = fn(&Entry) -> Option<f64>;

impl Entry {
    pub fn new(arm: &str, role: Role) -> Self {
        Self { arm: arm.into(), role, runs: Vec::new(), memory: None, failure: None }
    }

    pub fn summary(&self, figure: fn(&Run) -> f64) -> Option<Summary> {
        Summary::of(&Vec::from_iter(self.runs.iter().map(figure)))
            .filter(|_| self.failure.is_none())
    }

    pub fn ns(&self) -> Option<f64> {
        Some(self.summary(|run| run.ns)?.median)
    }

    pub fn peak_mib(&self) -> Option<f64> {
        let waited = self.memory.as_ref().map(|memory| memory.peak_mib);
        waited.or(self.summary(|run| run.peak_mib).map(|peaks| peaks.median))
    }

    pub fn held_mib(&self) -> Option<f64> {
        Some(self.memory.as_ref()?.held_mib)
    }
}

impl Outcome {
    /// What the row is judged by.
    pub fn cost(&self) -> Cost {
        if self.group == Group::Memory { Entry::held_mib } else { Entry::ns }
    }

    pub fn entry(&self, arm: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.arm == arm)
    }

    pub fn of(&self, arm: &str, cost: Cost) -> Option<f64> {
        cost(self.entry(arm)?)
    }

    /// The arm's cost as a multiple of another's.
    pub fn share(&self, arm: &str, against: &str, cost: Cost) -> Option<f64> {
        Some(self.of(arm, cost)? / self.of(against, cost)?)
    }

    /// `None` if a rival failed, because it might have been that one.
    pub fn best_rival(&self, cost: Cost) -> Option<&str> {
        let rivals = self.entries.iter().filter(|entry| entry.role == Role::Rival);
        let costs = rivals.clone().filter_map(|entry| Some((cost(entry)?, entry.arm.as_str())));
        let (_, best) = costs.min_by(|a, b| a.0.total_cmp(&b.0))?;
        rivals.clone().all(|entry| entry.failure.is_none()).then_some(best)
    }

    /// A rival's cost over the arm's, so that above 1 is a win. No rival means the best.
    pub fn advantage(&self, arm: &str, rival: Option<&str>) -> Option<f64> {
        self.share(rival.or(self.best_rival(self.cost()))?, arm, self.cost())
    }

    /// The arm's time above the do-nothing `malloc`, as a share of the best rival's.
    pub fn share_above_floor(&self, arm: &str) -> Option<f64> {
        let above = |arm| Some(self.of(arm, Entry::ns)? - self.of(FLOOR, Entry::ns)?);
        let rival = above(self.best_rival(Entry::ns)?).filter(|&time| time > 0.0)?;
        Some(above(arm)? / rival)
    }

    pub fn failures(&self) -> impl Iterator<Item = String> {
        self.entries.iter().filter_map(|entry| {
            Some(format!("{} on {}: {}", self.name, entry.arm, entry.failure.as_ref()?))
        })
    }
}

/// One ratio for each of some rows.
pub struct Ratios(Vec<f64>);

impl Ratios {
    pub fn of<'a>(
        rows: impl Iterator<Item = &'a Outcome>,
        ratio: impl Fn(&Outcome) -> Option<f64>,
    ) -> Option<Self> {
        let values: Vec<_> = rows.map(ratio).collect::<Option<_>>()?;
        (!values.is_empty()).then_some(Self(values))
    }

    pub fn mean(&self) -> f64 {
        geometric_mean(&self.0)
    }

    pub fn median(&self) -> f64 {
        Summary::of(&self.0).expect("there is a ratio").median
    }

    pub fn least(&self) -> f64 {
        self.0.iter().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn losses(&self) -> usize {
        self.0.iter().filter(|&&ratio| ratio < 1.0).count()
    }
}

impl Results {
    pub fn group(&self, group: Group) -> impl Iterator<Item = &Outcome> + Clone {
        self.rows.iter().filter(move |row| row.group == group)
    }

    pub fn row(&self, name: &str) -> Option<&Outcome> {
        self.rows.iter().find(|row| row.name == name)
    }

    pub fn arms(&self, group: Group, role: Role) -> Vec<&str> {
        let entries = self.group(group).take(1).flat_map(|row| &row.entries);
        entries.filter(|entry| entry.role == role).map(|entry| entry.arm.as_str()).collect()
    }

    pub fn advantages(&self, group: Group, arm: &str, rival: Option<&str>) -> Option<Ratios> {
        Ratios::of(self.group(group), |row| row.advantage(arm, rival))
    }

    /// Takes the groups that `newer` has from it, and keeps the others.
    pub fn merge(&mut self, newer: &Self) {
        self.rows.retain(|row| newer.group(row.group).next().is_none());
        self.rows.extend(newer.rows.iter().cloned());
        self.rows.sort_by_key(|row| row.group);
        self.sittings.retain(|old| newer.sittings.iter().all(|new| new.started != old.started));
        self.sittings.extend(newer.sittings.iter().cloned());
        self.sittings.retain(|sitting| self.rows.iter().any(|row| row.sitting == sitting.started));
        self.standard = newer.standard;
    }
}
