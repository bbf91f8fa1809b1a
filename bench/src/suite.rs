//! What the suite runs: the commands and the arms of each row.

use crate::arms::{Arm, FLOOR, GLIBC, HAKMEM, MIMALLOC, PROFILES, Role};
use crate::machine::output_of;
use crate::rows::{ARM, Clock, Group, Length, MIXED, OPERATIONS, Row, STARTUP, WEB, words};
use anyhow::{Result, bail};
use clap::ValueEnum;
use std::path::PathBuf;

/// The threaded rows run again with these numbers of threads.
const MORE_THREADS: [&str; 2] = ["8", "64"];
/// A run of the trivial program takes a millisecond, and varies by more than the arms differ.
const STARTUP_RUNS: usize = 60;
/// Mixed and the switches are judged on small differences between large times.
const MIXED_RUNS: usize = 5;

/// Debian's programs: a row's name, the program, its options, and its input file.
pub const PROGRAMS: [(&str, &str, &[&str], &str); 12] = [
    ("python3", "python3", &[], "records.py"),
    ("lua5.4", "lua5.4", &[], "expressions.lua"),
    ("perl", "perl", &[], "logs.pl"),
    ("ruby", "ruby", &["--disable-gems"], "pages.rb"),
    ("jq", "jq", &["-n", "-f"], "groups.jq"),
    ("sqlite3", "sqlite3", &["-bail", ":memory:", ".quit", "-init"], "orders.sql"),
    ("g++", "g++", &["-O2", "-S", "-o", "/dev/null"], "word_count.cpp"),
    ("z3", "z3", &[], "circuits.smt2"),
    ("gawk", "gawk", &["-f"], "bigrams.awk"),
    ("node", "node", &[], "assets.js"),
    ("clang++", "clang++", &["-O2", "-S", "-o", "/dev/null"], "word_count.cpp"),
    ("pandas", "python3", &[], "frames.py"),
];

/// Not from `PATH`, where a version manager's wrapper may come first.
pub fn installed(program: &str) -> String {
    format!("/usr/bin/{program}")
}

pub struct Suite {
    pub root: PathBuf,
    pub arms: Vec<Arm>,
    /// Whether the profiles join the two rows that price them.
    pub prices_profiles: bool,
}

impl Suite {
    pub fn rows(&self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for line in output_of(self.built("patterns"), &["--list"])?.lines().skip(1) {
            rows.extend(self.pattern_rows(line)?);
        }
        for line in output_of(self.built("cases"), &["--list"])?.lines() {
            rows.push(self.case(line)?);
        }
        rows.extend(self.programs());
        rows.extend([WEB, "redis"].map(|name| self.service(name)));
        rows.push(Row {
            least_runs: STARTUP_RUNS,
            ..self.row(STARTUP, Group::Other, &[&self.built("trivial")])
        });
        rows.push(self.rust_row("tokio built in", "tokio", &[]));
        rows.extend(self.switches());
        rows.sort_by_key(|row| row.group);
        Ok(rows)
    }

    fn built(&self, name: &str) -> String {
        self.root.join("target/bench").join(name).display().to_string()
    }

    fn row(&self, name: &str, group: Group, timed: &[&str]) -> Row {
        let arms = self.arms.iter().filter(|arm| !arm.is_lean());
        Row::new(name, group, arms.cloned().collect(), timed)
    }

    fn profiles(&self) -> impl Iterator<Item = Arm> {
        let arm = |name| Arm { role: Role::Extra, ..Arm::named(name, &self.root) };
        PROFILES.into_iter().filter(|_| self.prices_profiles).map(arm)
    }

    fn pattern_rows(&self, line: &str) -> Result<Vec<Row>> {
        let fields: Vec<_> = line.split('\t').collect();
        let [name, scale, _, _, live, least, step, threads, _] = fields[..] else {
            bail!("patterns --list printed an unexpected line: {line}");
        };
        let length = Some(Length { least: least.parse()?, step: step.parse()? });
        let (group, clock) = match name {
            // These run as a second program, whose start must not count twice.
            "mixed" | "cpp-containers" | "rust-collections" => (Group::Bound, Clock::Throughput),
            "live-scaling" | "thread-scaling" => (Group::Other, Clock::Throughput),
            "latency" => (Group::Other, Clock::Cost),
            "fragmentation" => (Group::Other, Clock::Wall),
            _ => (Group::Bound, Clock::Wall),
        };
        let program = self.built("patterns");
        let row = |more: &[&str]| {
            let arguments = [&[name, scale], more].concat();
            let command = [&[&*program], &arguments[..], &["--operations", OPERATIONS]].concat();
            Row { clock, length, ..self.row(&arguments.join(" "), group, &command) }
        };
        let mut rows = vec![row(&[])];
        if threads != "0" && matches!(scale, "large" | "passive") {
            rows.extend(MORE_THREADS.map(|count| row(&[count])));
        }
        if name == "mixed" {
            let mixed = &mut rows[0];
            mixed.least_runs = MIXED_RUNS;
            mixed.arms.push(Arm::new(FLOOR, Role::Extra, &self.built("floor.so")));
            mixed.arms.extend(self.profiles().filter(|_| mixed.name == MIXED[0]));
        }
        if name == "rust-collections" {
            let row =
                self.rust_row(&format!("collections {scale}"), "collections", &[OPERATIONS, live]);
            rows.push(Row { clock, length, ..row });
        }
        Ok(rows)
    }

    /// Each arm is a program of its own, with nothing preloaded.
    fn rust_row(&self, name: &str, program: &str, arguments: &[&str]) -> Row {
        let arms = [(MIMALLOC, Role::Rival), (HAKMEM, Role::Candidate)];
        let arms = arms.map(|(name, role)| Arm::new(name, role, GLIBC));
        let program = self.built(&format!("{program}_{ARM}"));
        Row::new(name, Group::Rust, arms.into(), &[&[&*program], arguments].concat())
    }

    fn case(&self, line: &str) -> Result<Row> {
        let [group, name, _] = line.split('\t').collect::<Vec<_>>()[..] else {
            bail!("cases --list printed an unexpected line: {line}");
        };
        let group = Group::from_str(group, false).map_err(anyhow::Error::msg)?;
        let program = self.built("cases");
        let mut row = self.row(name, group, &[&program, name]);
        if group == Group::Memory {
            (row.waiting, row.arms) = (row.timed.take(), self.arms.clone());
        }
        Ok(Row { clock: Clock::Cost, trial: Some(words(&[&program, "--list"])), ..row })
    }

    fn programs(&self) -> impl Iterator<Item = Row> {
        let debian = PROGRAMS.map(|(name, program, options, input)| {
            let input = self.root.join("bench/programs").join(input).display().to_string();
            self.row(name, Group::Programs, &[&[&*installed(program)], options, &[&input]].concat())
        });
        let tokio = self.row("tokio", Group::Programs, &[&self.built("tokio_system")]);
        debian.into_iter().chain([tokio])
    }

    fn service(&self, name: &str) -> Row {
        let program = self.built("service");
        let arms = self.arms.iter().cloned().chain(self.profiles().filter(|_| name == WEB));
        Row {
            clock: Clock::Throughput,
            waiting: Some(words(&[&program, name])),
            trial: Some(words(&[&program, name, "0", "2"])),
            ..Row::new(name, Group::Services, arms.collect(), &[&program, name, "0"])
        }
    }

    fn switches(&self) -> [Row; 6] {
        const HOTFULL: &str = "HAKMEM_TINY_HEADER_HOTFULL";
        const HOTCOLD: &str = "HAKMEM_FREE_TINY_FAST_HOTCOLD";
        const LARSON_FIX: &str = "HAKMEM_TINY_LARSON_FIX";
        let row = |(name, mix, variable): (&str, &str, &str)| {
            let arms = [("off", 0), ("on", 1)]
                .map(|(arm, value)| Arm::new(arm, Role::Extra, &format!("{variable}={value}")));
            let program = self.built(&format!("bench_random_mixed_{mix}"));
            Row {
                clock: Clock::Throughput,
                length: Some(Length { least: 6_000_000, step: 1 }),
                least_runs: MIXED_RUNS,
                ..Row::new(name, Group::Switches, arms.into(), &[&program, OPERATIONS, "400", "1"])
            }
        };
        [
            ("HOTFULL on Mixed", "system", HOTFULL),
            ("HOTFULL on the split mix", "split", HOTFULL),
            ("HOTCOLD on Mixed", "system", HOTCOLD),
            ("HOTCOLD on the split mix", "split", HOTCOLD),
            ("HOTCOLD on Mixed, LARSON_FIX on", "system", &format!("{LARSON_FIX}=1 {HOTCOLD}")),
            ("LARSON_FIX on Mixed", "system", LARSON_FIX),
        ]
        .map(row)
    }
}
