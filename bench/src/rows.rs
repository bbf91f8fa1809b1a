//! What the suite runs: one command for each row.

use crate::arms::FLOOR;
use crate::machine::output_of;
use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// The threaded rows run again with these numbers of threads.
const MORE_THREADS: [&str; 2] = ["8", "64"];
/// A run of the trivial program takes a millisecond, and varies by more than its target.
const STARTUP_RUNS: usize = 100;
/// Mixed and the switches are judged on small differences between large times.
const MIXED_RUNS: usize = 10;

pub const STARTUP: &str = "start-up";
pub const MIXED: [&str; 2] = ["mixed small", "mixed large"];
pub const SCALING: [&str; 2] = ["live-scaling", "thread-scaling"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Group {
    /// The allocator-bound rows
    Bound,
    /// Real programs
    Programs,
    /// Start-up, latency, fragmentation and scaling
    Other,
    /// A/Bs of hakmem's switches
    Switches,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub group: Group,
    pub command: Vec<String>,
    /// `None` times the whole process. `Some(n)` takes the time of `n` operations from the
    /// program's throughput line.
    pub operations: Option<f64>,
    /// Arms beyond the chosen ones; for an A/B, instead of them.
    pub own_arms: Vec<String>,
    pub least_runs: usize,
}

impl Row {
    pub fn new(name: &str, group: Group, command: &[&str]) -> Self {
        Self {
            name: name.into(),
            group,
            command: command.iter().map(|&word| word.into()).collect(),
            operations: None,
            own_arms: Vec::new(),
            least_runs: 0,
        }
    }

    pub fn arms(&self, chosen: &[String]) -> Vec<String> {
        match self.group {
            Group::Switches => self.own_arms.clone(),
            _ => [chosen, &self.own_arms].concat(),
        }
    }
}

/// The table of sizes and live sets, as `patterns --list` prints it: a line of headings, then rows.
pub fn pattern_table(built: &Path) -> Result<Vec<Vec<String>>> {
    let listing = output_of(built.join("patterns"), &["--list"])?;
    let fields = |line: &str| line.split('\t').map(String::from).collect();
    Ok(listing.lines().map(fields).collect())
}

pub fn all(root: &Path, built: &Path) -> Result<Vec<Row>> {
    let built_program = |name: &str| built.join(name).display().to_string();
    let mut rows = Vec::new();
    for entry in pattern_table(built)?.iter().skip(1) {
        rows.extend(pattern_rows(&built_program("patterns"), entry)?);
    }
    rows.extend(real_programs(&root.join("bench/programs")));
    rows.push(Row {
        least_runs: STARTUP_RUNS,
        ..Row::new(STARTUP, Group::Other, &[&built_program("trivial")])
    });
    rows.extend(switches(built_program));
    Ok(rows)
}

fn pattern_rows(program: &str, entry: &[String]) -> Result<Vec<Row>> {
    let [name, scale, _, _, _, operations, threads, _] = entry else {
        anyhow::bail!("patterns --list printed an unexpected line: {entry:?}");
    };
    let operations: f64 = operations.parse().context("patterns --list")?;
    let (group, operations) = match name.as_str() {
        // These run as a second program, whose start must not count twice.
        "mixed" | "cpp-containers" | "rust-collections" => (Group::Bound, Some(operations)),
        "latency" | "live-scaling" | "thread-scaling" => (Group::Other, Some(1.0)),
        "fragmentation" => (Group::Other, None),
        _ => (Group::Bound, None),
    };
    let is_mixed = name == "mixed";
    let row = |more: &[&str]| {
        let arguments = [&[name.as_str(), scale], more].concat();
        let command = [&[program], &arguments[..]].concat();
        Row {
            operations,
            own_arms: Vec::from_iter(is_mixed.then(|| FLOOR.into())),
            least_runs: if is_mixed { MIXED_RUNS } else { 0 },
            ..Row::new(&arguments.join(" "), group, &command)
        }
    };
    let mut rows = vec![row(&[])];
    if threads != "0" && matches!(scale.as_str(), "large" | "passive") {
        rows.extend(MORE_THREADS.map(|count| row(&[count])));
    }
    Ok(rows)
}

/// Debian's programs, each with its options and then its input file.
pub const PROGRAMS: [(&str, &[&str], &str); 9] = [
    ("python3", &[], "records.py"),
    ("lua5.4", &[], "expressions.lua"),
    ("perl", &[], "logs.pl"),
    ("ruby", &["--disable-gems"], "pages.rb"),
    ("jq", &["-n", "-f"], "groups.jq"),
    ("sqlite3", &["-bail", ":memory:", ".quit", "-init"], "orders.sql"),
    ("g++", &["-O2", "-S", "-o", "/dev/null"], "word_count.cpp"),
    ("z3", &[], "circuits.smt2"),
    ("gawk", &["-f"], "bigrams.awk"),
];

/// Python would otherwise keep small objects from `malloc`; the seeds make hash order repeatable.
pub const PROGRAM_ENVIRONMENT: [(&str, &str); 4] =
    [("PYTHONMALLOC", "malloc"), ("PYTHONHASHSEED", "1"), ("PERL_HASH_SEED", "1"), ("LC_ALL", "C")];

/// Not from `PATH`, where a version manager's wrapper may come first.
pub fn installed(program: &str) -> String {
    format!("/usr/bin/{program}")
}

fn real_programs(inputs: &Path) -> [Row; PROGRAMS.len()] {
    PROGRAMS.map(|(name, options, input)| {
        let (program, input) = (installed(name), inputs.join(input).display().to_string());
        let command = [&[program.as_str()], options, &[&input]].concat();
        Row::new(name, Group::Programs, &command)
    })
}

fn switches(built_program: impl Fn(&str) -> String) -> Vec<Row> {
    const HOTFULL: &str = "HAKMEM_TINY_HEADER_HOTFULL";
    const HOTCOLD: &str = "HAKMEM_FREE_TINY_FAST_HOTCOLD";
    const LARSON_FIX: &str = "HAKMEM_TINY_LARSON_FIX";
    let mixed = built_program("bench_random_mixed_system");
    let split = built_program("bench_random_mixed_split");
    let hotcold_in_larson_mode = format!("{LARSON_FIX}=1 {HOTCOLD}");
    let row = |(name, program, variable): (&str, &String, &str)| Row {
        operations: Some(1.0),
        own_arms: vec![format!("{variable}=0"), format!("{variable}=1")],
        least_runs: MIXED_RUNS,
        ..Row::new(name, Group::Switches, &[program, "10000000", "400", "1"])
    };
    Vec::from(
        [
            ("HOTFULL on Mixed", &mixed, HOTFULL),
            ("HOTFULL on the split mix", &split, HOTFULL),
            ("HOTCOLD on Mixed", &mixed, HOTCOLD),
            ("HOTCOLD on the split mix", &split, HOTCOLD),
            ("HOTCOLD on Mixed, LARSON_FIX on", &mixed, &hotcold_in_larson_mode),
            ("LARSON_FIX on Mixed", &mixed, LARSON_FIX),
        ]
        .map(row),
    )
}
