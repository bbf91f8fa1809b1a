//! `hakmem trim`: have a running process give its free memory back.

use super::shared::layout::TRIM;
use super::{TRIM_SLOT, Target, bytes, process::words};
use anyhow::{Context, Result};
use std::process::ExitCode;

/// Make a running process give its free memory back to the kernel
///
/// The process does what malloc_trim(0) does. One that is asleep does it when it wakes.
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Options {
    #[command(flatten)]
    target: Target,
}

pub fn main(Options { target }: &Options) -> Result<ExitCode> {
    target.ask(TRIM_SLOT, |mailbox| {
        let later = "it will trim at its next tick, once it allocates again";
        let answer = mailbox.alone(|| mailbox.request([TRIM, 0, 0], later))?;
        let answer = words(&answer.context("the process could not report on its trim")?);
        let given = answer.first().context("the process's answer is empty")?;
        Ok(crate::print(&format!("process {} gave back {}\n", target.pid, bytes(*given as u64)))?)
    })
}
