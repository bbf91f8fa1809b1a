//! `hakmem run`: become the program, with the library preloaded.

use crate::{complain, library, program};
use anyhow::Result;
use clap::builder::PossibleValue;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// The statuses that shells give.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a program on hakmem
///
/// Puts libhakmem.so first in LD_PRELOAD, keeps what is there already, and replaces itself with
/// the program, so the exit status and signals are the program's own. Warns if the preload cannot
/// work, as for a static or setuid program.
#[derive(clap::Args)]
#[command(verbatim_doc_comment, after_help = EXAMPLES)]
pub struct Options {
    /// Set HAKMEM_PROFILE
    #[arg(long, ignore_case = true, value_parser = profiles())]
    profile: Option<String>,

    #[command(flatten)]
    hakmem: library::Hakmem,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn profiles() -> [PossibleValue; 5] {
    [
        PossibleValue::new("DEFAULT").alias("MIXED_TINYV3_C7_SAFE").help("The defaults"),
        PossibleValue::new("FAST").help("No header, and none of its checks"),
        PossibleValue::new("LEAN").help("The least memory"),
        PossibleValue::new("SERVER").help("A thread gives memory back while the program is idle"),
        PossibleValue::new("DEBUG").help("Every check"),
    ]
}

const EXAMPLES: &str = "\
Examples:
  hakmem run -- ls -l
  HAKMEM_STATS=1 hakmem run --profile DEBUG -- ./program";

pub fn main(options: &Options) -> Result<ExitCode> {
    let mut preload = OsString::from(library::preload_entry(&options.hakmem.find()?)?);
    if let Some(others) = std::env::var_os("LD_PRELOAD").filter(|others| !others.is_empty()) {
        preload.extend([":".into(), others]);
    }
    let name = &options.command[0];
    if let Some(obstacle) = program::resolve(name).ok().and_then(|p| program::preload_obstacle(&p))
    {
        complain(format_args!("warning: {obstacle}"));
    }
    let error = Command::new(name)
        .args(&options.command[1..])
        .env("LD_PRELOAD", preload)
        .envs(options.profile.iter().map(|profile| ("HAKMEM_PROFILE", profile)))
        .exec();
    // SAFETY: installs no handler. `exec` has set the signal to its default for the program.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    complain(format_args!("cannot run {}: {error}", name.display()));
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE }))
}
