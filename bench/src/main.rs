//! The benchmark suite's driver. `bench/run.sh` builds what it needs and starts it.

mod arms;
mod machine;
mod publish;
mod race;
mod results;
mod rows;
mod tables;
mod targets;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use race::Racer;
use regex_lite::{Regex, RegexBuilder};
use results::{Outcome, Results};
use rows::{Group, Row};
use std::fs;
use std::path::{Path, PathBuf};

/// Races hakmem against its rivals.
///
/// A run of the whole suite rewrites the figures in the docs. A run with a filter, --group or --arm
/// only prints its tables. Every run is saved as target/bench/results.json.
#[derive(Parser)]
#[command(bin_name = "bench/run.sh")]
struct Options {
    /// Run only the rows whose names match one of these regular expressions
    #[arg(value_name = "FILTER", value_parser = any_case)]
    filters: Vec<Regex>,
    /// Run only the rows of these groups
    #[arg(short, long = "group", value_name = "GROUP", value_delimiter = ',', ignore_case = true)]
    groups: Vec<Group>,
    /// Race only these: glibc, mimalloc, snmalloc, jemalloc, tcmalloc, hakmem, FAST, the path of a
    /// .so, or HAKMEM_* settings
    #[arg(short, long = "arm", value_name = "ARM", value_delimiter = ',')]
    arms: Vec<String>,
    /// Counted runs of each arm
    #[arg(short, long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(2..))]
    runs: u16,
    /// Leave the docs alone even after the whole suite
    #[arg(long)]
    no_docs: bool,
    /// Print the chosen rows and their commands, and run nothing
    #[arg(long)]
    list: bool,
    /// Report a saved run instead of measuring
    #[arg(long, value_name = "FILE", conflicts_with_all = ["filters", "groups", "arms", "runs", "list"])]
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
    fn built(&self) -> PathBuf {
        self.root.join("target/bench")
    }

    fn chooses(&self, row: &Row) -> bool {
        let matches = |filter: &Regex| filter.is_match(&row.name);
        (self.groups.is_empty() || self.groups.contains(&row.group))
            && (self.filters.is_empty() || self.filters.iter().any(matches))
    }

    fn chosen_rows(&self) -> Result<Vec<Row>> {
        let mut rows = rows::all(&self.root, &self.built())?;
        rows.retain(|row| self.chooses(row));
        ensure!(!rows.is_empty(), "no row matches; --list alone prints them all");
        Ok(rows)
    }

    fn chosen_arms(&self) -> Vec<String> {
        if self.arms.is_empty() {
            return arms::all();
        }
        self.arms.iter().map(|arm| arms::canonical(arm)).collect()
    }
}

fn measure(options: &Options) -> Result<Results> {
    let rows = options.chosen_rows()?;
    let racer = Racer {
        command: options.root.join("target/release/hakmem"),
        built: options.built(),
        peers: options.peers.clone(),
        arms: options.chosen_arms(),
        runs: options.runs.into(),
    };
    let whole_suite =
        options.filters.is_empty() && options.groups.is_empty() && options.arms.is_empty();
    let machine = match whole_suite {
        true => machine::describe(&racer.command, &racer.peers)?,
        false => Vec::new(),
    };
    let count = rows.len();
    let race = |(index, row): (usize, Row)| {
        eprintln!("[{}/{count}] {}", index + 1, row.name);
        racer.race(row)
    };
    let outcomes = rows.into_iter().enumerate().map(race).collect::<Result<_>>()?;
    let results = Results { machine, arms: racer.arms, runs: racer.runs, whole_suite, outcomes };
    fs::write(racer.built.join("results.json"), serde_json::to_vec(&results)?)?;
    Ok(results)
}

fn load(path: &Path) -> Result<Results> {
    let context = || format!("cannot read the saved run {}", path.display());
    serde_json::from_slice(&fs::read(path).with_context(context)?).with_context(context)
}

fn print(results: &Results) {
    let mut tables = Vec::new();
    for (group, _) in targets::SETS {
        if results.group(group).next().is_some() {
            tables.extend([tables::times(results, group), tables::means(results, group)]);
        }
    }
    tables.extend([
        tables::above_floor(results),
        tables::times(results, Group::Other),
        tables::growth(results),
        tables::switches(results),
    ]);
    tables.extend(results.whole_suite.then(|| tables::targets(results)));
    println!("Beside a row's times: speed against its best rival, and peak RSS against mimalloc.");
    for table in tables.iter().filter(|table| !table.rows.is_empty()) {
        println!("\n{}", table.terminal());
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.list {
        for row in options.chosen_rows()? {
            println!("{:32} {}", row.name, row.command.join(" "));
        }
        return Ok(());
    }
    let results = match &options.from {
        Some(path) => load(path)?,
        None => measure(&options)?,
    };
    print(&results);
    let failures: Vec<_> = results.outcomes.iter().flat_map(Outcome::failures).collect();
    ensure!(failures.is_empty(), "these runs failed:\n{}", failures.join("\n"));
    if results.whole_suite && !options.no_docs {
        publish::rewrite_docs(&options.root, &results, rows::pattern_table(&options.built())?)?;
        println!("\nRewrote docs/benchmarks.md, docs/benchmarks.svg and README.md.");
    }
    Ok(())
}
