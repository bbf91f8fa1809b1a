//! The report that `hakmem compare --json` writes.

use crate::stats::{Difference, Metric, Summary};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// Between two readings of a server's memory.
pub const TIMELINE_STEP: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The version of the `hakmem` command.
    pub version: String,
    pub command: Vec<String>,
    /// The shell command that loaded it, if it is a server.
    pub load: Option<String>,
    pub metric: Metric,
    /// Counted runs of each arm, as asked for. An interrupted race has fewer.
    pub runs: usize,
    /// In the order given. The first is the baseline.
    pub arms: Vec<ArmReport>,
    /// What a reader must know to judge the figures, such as counters that the machine lacks.
    pub notes: Vec<String>,
}

/// An arm has either `measured` or `failure`, or neither if an interruption left it under two runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArmReport {
    pub name: String,
    /// The preloaded library; `None` for glibc.
    pub library: Option<String>,
    pub settings: BTreeMap<String, String>,
    pub failure: Option<String>,
    /// The allocation functions that the program took from another library than the arm's.
    pub unserved: Vec<String>,
    pub measured: Option<Measured>,
    /// Against the first arm; `None` for that arm itself, and where either of the two failed.
    pub difference: Option<Difference>,
}

/// The counted runs of one arm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    /// The throughput if the runs have one, and otherwise the same as `seconds`.
    pub figure: Summary,
    pub seconds: Summary,
    pub peak_rss_kib: Summary,
    pub quiet_kib: Option<Summary>,
    pub page_faults: Summary,
    /// The hardware counters that every run has.
    pub counters: BTreeMap<String, Summary>,
    pub samples: Vec<Sample>,
}

/// One run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub seconds: f64,
    pub throughput: Option<f64>,
    pub peak_rss_kib: u64,
    /// Only for a server: its memory at the end, and at each `TIMELINE_STEP` from its start.
    pub quiet_kib: Option<u64>,
    pub timeline_kib: Vec<u64>,
    /// Minor and major.
    pub page_faults: u64,
    pub counters: BTreeMap<String, u64>,
    /// The standard output, under `--keep-output`.
    pub output: Option<String>,
}

impl Sample {
    /// The throughput if the run has one, and otherwise its time.
    pub fn figure(&self) -> f64 {
        self.throughput.unwrap_or(self.seconds)
    }
}

impl Measured {
    /// `None` without samples.
    pub fn of(samples: Vec<Sample>) -> Option<Self> {
        let summary = |quantity: &dyn Fn(&Sample) -> Option<f64>| {
            Summary::of(&samples.iter().map(quantity).collect::<Option<Vec<_>>>()?)
        };
        let counter = |name: &String| {
            let counts = summary(&|run| Some(*run.counters.get(name)? as f64))?;
            Some((name.clone(), counts))
        };
        Some(Self {
            figure: summary(&|run| Some(run.figure()))?,
            seconds: summary(&|run| Some(run.seconds))?,
            peak_rss_kib: summary(&|run| Some(run.peak_rss_kib as f64))?,
            quiet_kib: summary(&|run| Some(run.quiet_kib? as f64)),
            page_faults: summary(&|run| Some(run.page_faults as f64))?,
            counters: samples[0].counters.keys().filter_map(counter).collect(),
            samples,
        })
    }
}
