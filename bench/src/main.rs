//! The benchmark suite's driver. `bench/run.sh` builds what it needs and starts it.

mod arms;
mod charts;
mod compare;
mod machine;
mod measures;
mod publish;
mod race;
mod results;
mod rows;
mod store;
mod suite;
mod tables;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use arms::{Arm, Role};
use clap::{Parser, ValueEnum};
use compare::Compare;
use race::Plan;
use regex_lite::{Regex, RegexBuilder};
use results::{Outcome, Results, Sitting};
use rows::{Group, Row};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;
use suite::Suite;

const RUNS: u16 = 3;
const MILLISECONDS: u16 = 300;

/// Races hakmem against its rivals.
///
/// A run of the whole suite rewrites the figures in the docs. Any other only prints its tables,
/// unless it has --publish. Each row is saved in target/bench/results.json as it ends.
#[derive(Parser)]
#[command(bin_name = "bench/run.sh")]
struct Options {
    /// Run only the rows whose names match one of these regular expressions
    #[arg(value_name = "FILTER", value_parser = any_case)]
    filters: Vec<Regex>,
    /// Run only the rows of these groups
    #[arg(short, long = "group", value_name = "GROUP", value_delimiter = ',', ignore_case = true)]
    groups: Vec<Group>,
    /// Race only these: a rival or a profile as the tables name it, hakmem, the path of a .so, or
    /// HAKMEM_* settings
    #[arg(short, long = "arm", value_name = "ARM", value_delimiter = ',')]
    arms: Vec<String>,
    /// Counted runs of each arm that is in contention
    #[arg(short, long, default_value_t = RUNS, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// How long the fastest arm takes on a row whose length can be chosen
    #[arg(long, default_value_t = MILLISECONDS, value_parser = clap::value_parser!(u16).range(1..=3000))]
    milliseconds: u16,
    /// Keep the last run's rows, and run only those that it lacks or that failed
    #[arg(long)]
    resume: bool,
    /// Replace the chosen groups in the docs, and keep the others
    #[arg(long, conflicts_with_all = ["filters", "arms", "runs", "milliseconds", "no_docs"])]
    publish: bool,
    /// Leave the docs alone even after the whole suite
    #[arg(long)]
    no_docs: bool,
    /// Print the chosen rows and their commands, and run nothing
    #[arg(long)]
    list: bool,
    /// Report a saved run instead of measuring
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["filters", "groups", "arms", "runs", "milliseconds", "resume", "list"])]
    from: Option<PathBuf>,
    /// The repository
    #[arg(long, hide = true)]
    root: PathBuf,
    /// The folder that scripts/peers.sh filled
    #[arg(long, hide = true)]
    peers: PathBuf,
}

fn any_case(pattern: &str) -> Result<Regex, regex_lite::Error> {
    // As an expression, the name of the g++ row would match every row with a g in it.
    let pattern = pattern.trim().replace("++", r"\+\+");
    RegexBuilder::new(&pattern).case_insensitive(true).build()
}

impl Options {
    fn is_standard(&self) -> bool {
        self.filters.is_empty()
            && self.arms.is_empty()
            && (self.runs, self.milliseconds) == (RUNS, MILLISECONDS)
    }

    fn publishes(&self) -> bool {
        let is_whole_suite = self.is_standard() && self.groups.is_empty() && self.from.is_none();
        self.publish || is_whole_suite && !self.no_docs
    }

    fn chosen_rows(&self) -> Result<Vec<Row>> {
        let names = if self.arms.is_empty() { arms::usual() } else { self.arms.clone() };
        let suite = Suite {
            root: self.root.clone(),
            arms: names.iter().map(|name| Arm::named(name, &self.peers)).collect(),
            prices_profiles: self.arms.is_empty(),
        };
        let mut rows = suite.rows()?;
        rows.retain(|row| {
            let matches = |filter: &Regex| filter.is_match(&row.name);
            (self.groups.is_empty() || self.groups.contains(&row.group))
                && (self.filters.is_empty() || self.filters.iter().any(matches))
        });
        ensure!(!rows.is_empty(), "no row matches; --list alone prints them all");
        Ok(rows)
    }
}

fn measure(options: &Options) -> Result<Results> {
    let saved = options.root.join("target/bench/results.json");
    let runner = Compare {
        hakmem: options.root.join("target/release/hakmem"),
        turns: options.root.join("target/bench/turns"),
    };
    let seconds = f64::from(options.milliseconds) / 1e3;
    let plan = Plan { runner: &runner, runs: options.runs.into(), seconds };

    let mut rows = options.chosen_rows()?;
    let order: Vec<_> = rows.iter().map(|row| row.name.clone()).collect();
    let mut results = Results { standard: options.is_standard(), ..Results::default() };
    if options.resume {
        let last = store::load(&saved)?;
        ensure!(last.standard == results.standard, "the last run had other options");
        results = last;
        results.rows.retain(|row| order.contains(&row.name) && row.failures().next().is_none());
        rows.retain(|row| results.row(&row.name).is_none());
    }
    let machine = match results.standard {
        true => machine::describe(&options.root, &options.peers)?,
        false => Vec::new(),
    };
    let (start, started) = (Instant::now(), machine::output_of("date", &["-u", "+%F %T"])?);
    results.sittings.push(Sitting { started: started.clone(), seconds: 0, machine });
    let overlap = |a: &Row, b: &Row| a.group == b.group && a.waiting.is_some();
    for batch in rows.chunk_by(overlap) {
        let names: Vec<_> = batch.iter().map(|row| row.name.as_str()).collect();
        let (done, elapsed) = (results.rows.len(), start.elapsed().as_secs());
        eprintln!("[{done}/{} after {elapsed} s] {}", order.len(), names.join(", "));
        let outcomes = plan.race(batch, &started)?;
        outcomes.iter().flat_map(Outcome::failures).for_each(|failure| eprintln!("{failure}"));
        results.rows.extend(outcomes);
        results.rows.sort_by_key(|row| order.iter().position(|name| *name == row.name));
        results.sittings.last_mut().expect("one was added").seconds = start.elapsed().as_secs();
        store::save(&saved, &results)?;
    }
    Ok(results)
}

fn print(results: &Results) {
    let groups = Group::value_variants().iter();
    let mut tables: Vec<_> =
        groups.clone().map(|&group| tables::of_group(results, group)).collect();
    tables.push(tables::profiles(results));
    let candidates: BTreeSet<_> =
        groups.flat_map(|&group| results.arms(group, Role::Candidate)).collect();
    tables.extend(candidates.iter().map(|arm| tables::measures(results, arm)));
    println!(
        "\"vs best\" is against the row's best rival, and \"RSS\" is the peak over mimalloc's."
    );
    for table in tables.iter().filter(|table| !table.rows.is_empty()) {
        println!("\n{}", table.terminal());
    }
}

/// A saved run may have been interrupted.
fn ensure_publishable(results: &Results, suite: &[Row]) -> Result<()> {
    ensure!(results.standard, "only a run of whole groups with the usual options can be published");
    for row in suite.iter().filter(|row| results.group(row.group).next().is_some()) {
        ensure!(results.row(&row.name).is_some(), "the run lacks {}; try --resume", row.name);
    }
    Ok(())
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.list {
        for row in options.chosen_rows()? {
            for command in row.timed.iter().chain(&row.waiting) {
                println!("{:32} {}", row.name, command.join(" "));
            }
        }
        return Ok(());
    }
    let results = match &options.from {
        Some(path) => store::load(path)?,
        None => measure(&options)?,
    };
    print(&results);
    let failures: Vec<_> = results.rows.iter().flat_map(Outcome::failures).collect();
    ensure!(failures.is_empty(), "--resume tries these rows again:\n{}", failures.join("\n"));
    if options.publishes() {
        ensure_publishable(&results, &options.chosen_rows()?)?;
        publish::publish(&options.root, &results)?;
        println!("\nRewrote the figures and charts in docs/, and the README's headline.");
    }
    Ok(())
}
