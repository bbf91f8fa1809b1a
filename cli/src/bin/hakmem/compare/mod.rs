//! `hakmem compare`: race one program on several allocators or settings.

mod arm;
mod counters;
mod input;
mod launcher;
mod load_check;
mod number;
mod race;
mod render;
mod runner;
mod scratch;
mod server;
mod signals;
mod throughput;
mod tree;
mod verdict;
mod wait;

use crate::{library, seconds};
use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use hakmem_cli::report::Report;
use hakmem_cli::stats::Metric;
use runner::Runner;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

const MOST_RUNS: u64 = 100_000;

/// Race a program on several allocators or settings, and give a verdict
///
/// The arms take turns, and each counted run follows an uncounted one. Every arm is judged
/// against the first: GO at 1% faster or more, NO-GO at 1% slower or worse, and NEUTRAL in
/// between or when the 95% interval includes zero. The program's output is discarded, and it
/// inherits no HAKMEM_* variable and no LD_PRELOAD. The exit status is 1 if an arm failed.
/// Ctrl-C or another signal ends the program, and the runs so far are reported.
#[derive(clap::Args)]
#[command(verbatim_doc_comment, after_help = EXAMPLES)]
pub struct Options {
    /// One contestant; repeat for more [default: glibc, hakmem and every rival found]
    ///
    /// glibc, hakmem, a rival (mimalloc, snmalloc, jemalloc, tcmalloc), the path of a .so,
    /// each with any variables: jemalloc,MALLOC_CONF=thp:always. Variables alone are for
    /// hakmem: HAKMEM_PROFILE=FAST,HAKMEM_PURGE=never
    #[arg(long = "arm", value_name = "ARM", verbatim_doc_comment)]
    arms: Vec<String>,

    /// Counted runs of each arm, 1 to 100000. A verdict needs two
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MOST_RUNS))]
    runs: usize,

    /// Judge by the last `Throughput = N` that the program prints, not by the clock
    #[arg(long)]
    throughput: bool,

    /// The same, by the first group of this regular expression's last match in a line
    #[arg(long, value_name = "PATTERN", value_parser = throughput::pattern)]
    figure: Option<regex_lite::Regex>,

    /// End a run that takes longer, which fails its arm
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,

    /// Add hardware counters (cycles, branch misses, ...) if the machine has them
    #[arg(long)]
    counters: bool,

    /// Give every run this file as standard input [default: this command's, unless a terminal]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// Do not confirm that each arm's library serves the program's malloc
    #[arg(long)]
    skip_load_check: bool,

    /// Leave out the uncounted run before each counted one
    #[arg(long)]
    skip_warm_up: bool,

    /// Put each counted run's standard output in the JSON report
    #[arg(long, requires = "json")]
    keep_output: bool,

    #[command(flatten)]
    hakmem: library::Hakmem,

    /// Write the report and every run as JSON, to FILE or to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STDOUT)]
    json: Option<PathBuf>,

    /// Write the report as Markdown, to FILE or to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STDOUT)]
    markdown: Option<PathBuf>,

    /// Write a bar chart as SVG, to FILE or to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STDOUT)]
    svg: Option<PathBuf>,

    /// The program and its arguments, after `--`
    #[arg(required = true, last = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    server: server::Options,

    /// Write a chart of its memory over time as SVG, to FILE or to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STDOUT)]
    #[arg(requires = "load")]
    memory_svg: Option<PathBuf>,
}

const STDOUT: &str = "-";

const EXAMPLES: &str = "\
Examples:
  hakmem compare -- python3 script.py
  hakmem compare --arm hakmem --arm HAKMEM_PROFILE=FAST --runs 30 -- ./program
  hakmem compare --arm glibc --arm ./libother.so --svg chart.svg -- sh -c 'sort big.txt | uniq'
  hakmem compare --runs 3 --ready 8000 --load 'wrk -d 5 http://localhost:8000/' \\
    --figure 'Requests/sec:(.*)' --memory-svg memory.svg -- ./server --port 8000";

/// Where one form of the report goes, and the function that makes it.
type Output<'a> = (&'a Path, fn(&Report) -> String);

impl Options {
    fn reads_figure(&self) -> bool {
        self.throughput || self.figure.is_some()
    }

    fn metric(&self) -> Metric {
        if self.reads_figure() { Metric::Throughput } else { Metric::Seconds }
    }

    /// Checked before the race, so that a mistyped path does not cost its results.
    fn outputs(&self) -> Result<Vec<Output<'_>>> {
        let mut outputs: Vec<Output> = Vec::new();
        outputs.extend(self.json.as_deref().map(|to| (to, render::json as _)));
        outputs.extend(self.markdown.as_deref().map(|to| (to, render::markdown as _)));
        outputs.extend(self.svg.as_deref().map(|to| (to, render::svg as _)));
        outputs.extend(self.memory_svg.as_deref().map(|to| (to, render::memory_svg as _)));
        for (index, &(to, _)) in outputs.iter().enumerate() {
            let taken = outputs[..index].iter().any(|&(other, _)| other == to);
            ensure!(!taken, "give --json, --markdown and the charts a different FILE each");
            if to != STDOUT {
                let opened = fs::File::options().append(true).create(true).open(to);
                opened.with_context(|| cannot_write(to))?;
            }
        }
        if outputs.iter().all(|&(to, _)| to != STDOUT) {
            outputs.insert(0, (STDOUT.as_ref(), render::text));
        }
        Ok(outputs)
    }
}

pub fn main(options: &Options) -> Result<ExitCode> {
    // SAFETY: installs no handler. Were it inherited as ignored, no child could be waited for.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let arms = arm::resolve(&options.arms, &options.hakmem)?;
    let mut runner = Runner::new(options)?;
    let outputs = options.outputs()?;
    let race = race::race(&mut runner, &arms, options)?;
    let interruption = race.interruption;
    let report = verdict::report(options, &arms, race);
    let mut status = u8::from(report.arms.iter().any(|arm| arm.failure.is_some()));
    // One that fails, such as a terminal that has hung up, must not cost the others.
    for (to, render) in outputs {
        if let Err(error) = write(to, &render(&report)) {
            crate::complain(format_args!("{error:#}"));
            status = crate::CANNOT_START;
        }
    }
    Ok(interruption.map_or(status.into(), signals::Signal::raise))
}

fn write(to: &Path, text: &str) -> Result<()> {
    if to == STDOUT {
        Ok(crate::print(text)?)
    } else {
        fs::write(to, text).with_context(|| cannot_write(to))
    }
}

fn cannot_write(file: &Path) -> String {
    format!("cannot write {}", file.display())
}
