//! What a row of the suite is, and the groups that rows belong to.

use crate::arms::Arm;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub const STARTUP: &str = "start-up";
pub const LATENCY: &str = "latency waves";
pub const MIXED: [&str; 2] = ["mixed small", "mixed large"];
pub const SCALING: [&str; 2] = ["live-scaling", "thread-scaling"];
pub const WEB: &str = "web";

/// In a command, these stand for the length of the run and for the arm's name.
pub const OPERATIONS: &str = "{operations}";
pub const ARM: &str = "{arm}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    /// The allocator-bound rows
    Bound,
    /// Real programs
    Programs,
    /// A web app and Redis
    Services,
    /// Rust programs, against the mimalloc crate
    Rust,
    /// Cases that can cost many times the time that they should
    Cliffs,
    /// Cases that can cost many times the memory
    Memory,
    /// Scaling, latency, fragmentation and start-up
    Other,
    /// A/Bs of hakmem's switches
    Switches,
}

impl Group {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Bound => "allocator-bound rows",
            Self::Programs => "real programs",
            Self::Services => "services",
            Self::Rust => "Rust programs",
            Self::Cliffs => "cliffs",
            Self::Memory => "memory cases",
            Self::Other => "other rows",
            Self::Switches => "switches",
        }
    }
}

/// Where a timed run's cost comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// The whole process's time, for each operation if the row has a length.
    Wall,
    /// The program's `Throughput = N` line.
    Throughput,
    /// The program's `Cost = N ns` line.
    Cost,
}

/// The numbers of operations that a counted run may have.
#[derive(Clone, Copy)]
pub struct Length {
    pub least: u64,
    pub step: u64,
}

impl Length {
    pub fn round(self, operations: f64) -> u64 {
        (operations as u64).max(1).next_multiple_of(self.step)
    }
}

pub type Words = Vec<String>;

#[derive(Clone)]
pub struct Row {
    pub name: String,
    pub group: Group,
    pub arms: Vec<Arm>,
    /// The command that is timed, with nothing else running.
    pub timed: Option<Words>,
    /// The command that gives memory after a wait, which all arms sit out together.
    pub waiting: Option<Words>,
    /// A quick command that binds the same calls, for the load check.
    pub trial: Option<Words>,
    pub clock: Clock,
    pub length: Option<Length>,
    pub least_runs: usize,
}

pub fn words(words: &[&str]) -> Words {
    words.iter().map(|&word| word.into()).collect()
}

impl Row {
    pub fn new(name: &str, group: Group, arms: Vec<Arm>, timed: &[&str]) -> Self {
        Self {
            name: name.into(),
            group,
            arms,
            timed: Some(words(timed)),
            waiting: None,
            trial: None,
            clock: Clock::Wall,
            length: None,
            least_runs: 0,
        }
    }
}
