//! `hakmem stats`, `trim` and `profile`: asking things of a running process.
//!
//! Nothing that comes from the process is trusted: lengths are bounded, answers are parsed before
//! they are shown, and names are escaped.

mod mailbox;
mod process;
pub mod profile;
mod shared;
pub mod stats;
pub mod trim;

use crate::seconds;
use anyhow::Result;
use mailbox::{Mailbox, Unanswered};
use std::process::ExitCode;
use std::time::Duration;

/// The status when the process did not answer in time.
const UNANSWERED: u8 = 1;

/// The mailbox's slot for each subcommand.
const STATS_SLOT: usize = 0;
const TRIM_SLOT: usize = 1;
const PROFILE_SLOT: usize = 2;

#[derive(clap::Args)]
pub struct Target {
    /// The process
    pid: u32,

    /// How long to wait for an answer
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    timeout: Duration,

    /// Of several copies of hakmem in the process, the one in the file of this name
    #[arg(long, value_name = "NAME")]
    copy: Option<String>,
}

impl Target {
    /// Does `work` through the mailbox's slot `slot`.
    fn ask(&self, slot: usize, work: impl FnOnce(&Mailbox) -> Result<()>) -> Result<ExitCode> {
        match work(&Mailbox::find(self, slot)?) {
            Err(error) if error.is::<Unanswered>() => {
                crate::complain(format_args!("{error:#}"));
                Ok(ExitCode::from(UNANSWERED))
            }
            result => result.map(|()| ExitCode::SUCCESS),
        }
    }
}

/// Such as `1.50 MiB`.
fn bytes(count: u64) -> String {
    indicatif::HumanBytes(count).to_string()
}

/// The process's text, without what a terminal would obey.
fn printable(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace(char::is_control, "?")
}
