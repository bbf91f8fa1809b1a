//! `hakmem stats`: the heap of a running process.

mod prometheus;
mod reading;
mod text;
mod watch;

use super::mailbox::{Mailbox, Unanswered};
use super::{STATS_SLOT, Target};
use anyhow::Result;
use reading::Reading;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

/// Show the heap of a running process
///
/// Works on any process that uses hakmem, with the rights that a debugger needs, and does not stop
/// it. Shows the totals, the bins that waste most, and the threads that allocate and cache most.
#[derive(clap::Args)]
#[command(verbatim_doc_comment, after_help = EXAMPLES)]
pub struct Options {
    #[command(flatten)]
    target: Target,

    /// Show it again every second, with a plot, until interrupted
    #[arg(long)]
    watch: bool,

    /// Print the object of HAKMEM_STATS=json
    #[arg(long, conflicts_with = "prometheus")]
    json: bool,

    /// Print Prometheus's text format
    #[arg(long)]
    prometheus: bool,
}

const EXAMPLES: &str = "\
Examples:
  hakmem stats 1234 --watch
  hakmem stats 1234 --json | jq .bytes.live";

const INTERVAL: Duration = Duration::from_secs(1);

pub fn main(options: &Options) -> Result<ExitCode> {
    options.target.ask(STATS_SLOT, |mailbox| match options.watch {
        true => repeat(options, mailbox),
        false => Ok(crate::print(&options.render(&Reading::take(mailbox)?))?),
    })
}

impl Options {
    fn render(&self, reading: &Reading) -> String {
        match self {
            Self { json: true, .. } => format!("{}\n", reading.json),
            Self { prometheus: true, .. } => prometheus::render(reading),
            _ => text::totals(reading) + &text::tables(reading, None),
        }
    }
}

/// Goes on through the process's sleeps, until it ends or the reader leaves.
fn repeat(options: &Options, mailbox: &Mailbox) -> Result<()> {
    let mut view = watch::View::default();
    loop {
        match Reading::take(mailbox) {
            Ok(reading) => {
                let is_plain = options.json || options.prometheus;
                let text = if is_plain { options.render(&reading) } else { view.next(reading) };
                match io::stdout().write_all(text.as_bytes()) {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                    result => result?,
                }
            }
            Err(error) if error.is::<Unanswered>() => crate::complain(format_args!("{error}")),
            Err(error) => return Err(error),
        }
        std::thread::sleep(INTERVAL);
    }
}
