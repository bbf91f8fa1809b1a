//! Runs the program once under an arm, and says what went wrong if anything did.

use super::arm::Arm;
use super::launcher::{Job, Launcher};
use super::{Options, load_check, throughput};
use crate::program;
use anyhow::{Context, Result, anyhow, ensure};
use hakmem_cli::report::Sample;
use std::fs::{self, File};
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use temp_dir::TempDir;

const NOTHING: &str = "/dev/null";

/// How far back in a failed run's stderr to look for its last line.
const STDERR_TAIL_BYTES: u64 = 300;

pub struct Runner<'a> {
    options: &'a Options,
    program: PathBuf,
    launcher: Launcher,
    scratch: TempDir,
}

impl<'a> Runner<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        if let Some(input) = &options.input {
            let metadata = fs::metadata(input).with_context(|| input.display().to_string())?;
            ensure!(metadata.is_file(), "--input must be a regular file: every run reads it anew");
        }
        Ok(Self {
            options,
            program: program::resolve(&options.command[0])?,
            launcher: Launcher::new().context("cannot prepare the launcher")?,
            scratch: TempDir::with_prefix("hakmem-")
                .context("cannot make a temporary directory")?,
        })
    }

    pub fn run(&self, arm: &Arm) -> Result<Sample> {
        self.run_with(arm.environment())
    }

    /// An extra run, never timed, which fails unless the arm's library serves `malloc`.
    pub fn check_load(&self, arm: &Arm) -> Result<()> {
        let logs = TempDir::with_prefix("hakmem-")?;
        let mut environment = arm.environment();
        environment.extend(load_check::environment(logs.path()));
        self.run_with(environment)?;
        load_check::confirm(logs.path(), arm.library.as_deref()).map_err(|finding| {
            let reason = program::preload_obstacle(&self.program).unwrap_or(finding.to_string());
            anyhow!("not loaded: {reason}")
        })
    }

    fn run_with(&self, environment: Vec<(String, String)>) -> Result<Sample> {
        let options = self.options;
        let stdout = if options.throughput { self.scratch.child("stdout") } else { NOTHING.into() };
        let stderr = self.scratch.child("stderr");
        let stdin = options.input.as_deref().unwrap_or(NOTHING.as_ref());
        let (status, mut sample) = self.launcher.launch(&Job {
            program: &self.program,
            arguments: &options.command,
            environment: &environment,
            streams: [stdin, &stdout, &stderr],
            counters: options.counters,
        })?;
        let kind = if status.signal().is_some() { "crashed with" } else { "ended with" };
        ensure!(status.success(), "{kind} {status}{}", last_words(&stderr)?);
        if options.throughput {
            sample.throughput = Some(throughput::read(BufReader::new(File::open(stdout)?))?);
        }
        Ok(sample)
    }
}

/// The last line of `stderr`, ready to append to a message.
fn last_words(stderr: &Path) -> Result<String> {
    let mut file = File::open(stderr)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(STDERR_TAIL_BYTES)))?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    let line = tail.trim().lines().next_back();
    Ok(line.map_or(String::new(), |line| format!("; its last message: {line}")))
}
