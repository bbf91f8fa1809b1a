//! Runs the program once under an arm, and says what went wrong if anything did.

use super::arm::Arm;
use super::input::Input;
use super::launcher::{Job, Launcher};
use super::server::Session;
use super::signals::Held;
use super::{Options, load_check, scratch, throughput};
use crate::program;
use anyhow::{Context, Result, anyhow, ensure};
use hakmem_cli::report::Sample;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// How far back in a failed run's stderr to look for its last line.
const STDERR_TAIL_BYTES: u64 = 300;

pub struct Runner<'a> {
    options: &'a Options,
    program: PathBuf,
    launcher: Launcher,
    input: Input,
    throughput: throughput::Reader,
}

impl<'a> Runner<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        // Without temporary files every arm would fail.
        scratch::file()?;
        Ok(Self {
            options,
            program: program::resolve(&options.command[0])?,
            launcher: Launcher::new().context("cannot prepare the launcher")?,
            input: Input::open(options.input.as_deref())?,
            throughput: throughput::Reader::new(options.figure.clone()),
        })
    }

    pub fn run(&mut self, arm: &Arm, signals: &Held, counted: bool) -> Result<Sample> {
        self.run_with(&arm.environment(), signals, counted)
    }

    /// An extra run, never timed, which fails unless the arm's library serves `malloc`.
    /// Returns the other allocation functions that it leaves to another library.
    pub fn check_load(&mut self, arm: &Arm, signals: &Held) -> Result<Vec<String>> {
        let finding =
            load_check::check(arm, |environment| self.run_with(environment, signals, false))?;
        finding.map_err(|finding| {
            let reason = program::preload_obstacle(&self.program).unwrap_or(finding);
            anyhow!("not loaded: {reason}")
        })
    }

    fn run_with(
        &mut self,
        environment: &[(String, String)],
        signals: &Held,
        counted: bool,
    ) -> Result<Sample> {
        let options = self.options;
        let (mut stdout, stderr) = (scratch::file()?, scratch::file()?);
        let mut sample = self.input.supply(|stdin| {
            let is_read =
                (options.reads_figure() || options.keep_output) && options.server.load.is_none();
            let output = if is_read { stdout.try_clone()?.into() } else { Stdio::null() };
            let job = Job {
                program: &self.program,
                arguments: &options.command,
                environment,
                streams: [stdin, output, stderr.try_clone()?.into()],
                counters: options.counters,
            };
            let (launcher, time_limit) = (&self.launcher, options.time_limit);
            if options.server.load.is_some() {
                let session = Session { options: &options.server, time_limit, launcher, signals };
                return session.run(job, &stderr, &stdout, counted);
            }
            let mut running = launcher.start(job, signals)?;
            let ending = running.wait(signals, time_limit.map(|limit| Instant::now() + limit))?;
            let (status, sample) =
                ending.ok_or_else(|| past_limit(time_limit.unwrap_or_default()))?;
            running.let_go()?;
            check_exit(status, &stderr)?;
            Ok(Sample { counters: running.stop(), ..sample })
        })?;
        if options.keep_output {
            let mut output = Vec::new();
            stdout.rewind()?;
            stdout.read_to_end(&mut output)?;
            sample.output = Some(String::from_utf8_lossy(&output).into());
        }
        if options.reads_figure() {
            stdout.rewind()?;
            sample.throughput = Some(self.throughput.read(BufReader::new(stdout))?);
        }
        Ok(sample)
    }
}

pub fn check_exit(status: ExitStatus, stderr: &File) -> Result<()> {
    let kind = if status.signal().is_some() { "crashed with" } else { "ended with" };
    ensure!(status.success(), "{kind} {status}{}", last_words(stderr)?);
    Ok(())
}

pub fn past_limit(limit: Duration) -> anyhow::Error {
    anyhow!("it ran past the time limit of {limit:?}")
}

/// The last line of `stderr`, ready to append to a message.
fn last_words(mut stderr: &File) -> Result<String> {
    stderr.seek(SeekFrom::Start(stderr.metadata()?.len().saturating_sub(STDERR_TAIL_BYTES)))?;
    let mut tail = Vec::new();
    stderr.read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    let line = tail.trim().split(['\n', '\r']).next_back().filter(|line| !line.is_empty());
    Ok(line.map_or(String::new(), |line| format!("; its last message: {line}")))
}
