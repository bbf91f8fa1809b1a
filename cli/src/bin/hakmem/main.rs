//! The `hakmem` command.

// `println!` and `eprintln!` panic when the reader has left. Use `print` and `complain`.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod compare;
mod inspect;
mod layout;
mod library;
mod program;
mod run;

use clap::Parser;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

/// The status for a request that could not be carried out, the same as for a bad option.
const CANNOT_START: u8 = 2;

/// Run programs on the hakmem allocator, and find out whether they are faster on it
#[derive(Parser)]
#[command(name = "hakmem", version, after_help = EXAMPLES)]
enum Subcommand {
    Run(run::Options),
    Compare(Box<compare::Options>),
    Stats(inspect::stats::Options),
    Trim(inspect::trim::Options),
    Profile(inspect::profile::Options),
    Layout(layout::Options),
}

const EXAMPLES: &str = "\
Examples:
  hakmem run -- ./server --port 8080
  hakmem compare -- python3 script.py
  hakmem help compare";

fn main() -> ExitCode {
    let result = match Subcommand::parse() {
        Subcommand::Run(options) => run::main(&options),
        Subcommand::Compare(options) => compare::main(&options),
        Subcommand::Stats(options) => inspect::stats::main(&options),
        Subcommand::Trim(options) => inspect::trim::main(&options),
        Subcommand::Profile(options) => inspect::profile::main(&options),
        Subcommand::Layout(options) => layout::main(&options),
    };
    result.unwrap_or_else(|error| {
        complain(format_args!("{error:#}"));
        ExitCode::from(CANNOT_START)
    })
}

/// Writes to standard output. A reader that has left, as `head` does, is not an error.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(io::Error::other(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
fn complain(message: impl Display) {
    _ = writeln!(io::stderr(), "hakmem: {message}");
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    let most = 7 * 24 * 3600;
    let number = text.trim().trim_end_matches(['s', 'S']).trim_end().parse().ok();
    let number = number.filter(|number| (0.0..=most as f64).contains(number));
    number.map(Duration::from_secs_f64).ok_or(anyhow::anyhow!("expected seconds, from 0 to {most}"))
}
