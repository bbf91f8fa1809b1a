//! One run of a server: it gets ready, takes a load, and goes quiet, while its memory is watched.

use super::launcher::{Job, Launcher, Running};
use super::runner::{check_exit, past_limit};
use super::signals::Held;
use super::{scratch, tree};
use crate::seconds;
use anyhow::{Context, Result, ensure};
use hakmem_cli::report::{Sample, TIMELINE_STEP};
use std::ffi::OsString;
use std::fs::File;
use std::net::TcpStream;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// How long a server has to get ready, unless there is a time limit.
const READY_WITHIN: Duration = Duration::from_secs(60);
const BETWEEN_TRIES: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
#[command(next_help_heading = "Servers")]
#[group(skip)]
pub struct Options {
    /// The program is a server, and this shell command loads it, with no preload
    #[arg(long, value_name = "COMMAND", requires = "ready")]
    pub load: Option<String>,

    /// It is ready once this port of localhost accepts, or this shell command succeeds
    #[arg(long, value_name = "PORT|COMMAND", requires = "load")]
    ready: Option<String>,

    /// How long it then rests before its quiet memory is read
    #[arg(long, value_name = "SECONDS", default_value = "15", requires = "load")]
    #[arg(value_parser = seconds)]
    quiet: Duration,

    /// A shell command that is repeated meanwhile, as a light load
    #[arg(long, value_name = "COMMAND", requires = "load")]
    quiet_load: Option<String>,
}

pub struct Session<'a> {
    pub options: &'a Options,
    pub time_limit: Option<Duration>,
    pub launcher: &'a Launcher,
    pub signals: &'a Held,
}

/// A server that has been started, with its memory so far.
struct Watched<'a> {
    server: Running,
    stderr: &'a File,
    signals: &'a Held,
    started: Instant,
    timeline_kib: Vec<u64>,
}

impl Watched<'_> {
    fn next_reading(&self) -> Instant {
        self.started + TIMELINE_STEP * self.timeline_kib.len() as u32
    }

    /// Fails if the server has crashed or is gone. One that leaves a daemon behind is still there.
    fn read(&mut self) -> Result<tree::Usage> {
        let mut usage = tree::usage_below(self.server.id());
        if usage.kib == 0 {
            // A reading can miss a process that is starting, or passing to a new parent.
            self.signals.sleep(Instant::now() + TIMELINE_STEP)?;
            usage = tree::usage_below(self.server.id());
        }
        if let Some((status, _)) = self.server.wait(self.signals, Some(Instant::now()))? {
            check_exit(status, self.stderr).context("the server")?;
            ensure!(usage.kib > 0, "the server ended by itself");
        }
        while self.next_reading() <= Instant::now() {
            self.timeline_kib.push(usage.kib);
        }
        Ok(usage)
    }

    fn read_if_due(&mut self) -> Result<()> {
        if self.next_reading() <= Instant::now() {
            self.read()?;
        }
        Ok(())
    }

    fn rest(&mut self, until: Instant) -> Result<()> {
        while Instant::now() < until {
            self.signals.sleep(until.min(self.next_reading()))?;
            self.read_if_due()?;
        }
        Ok(())
    }

    /// Waits for `other`, and gives nothing if it is still running at `deadline`.
    fn beside(
        &mut self,
        mut other: Running,
        deadline: Option<Instant>,
    ) -> Result<Option<(ExitStatus, Sample)>> {
        while deadline.is_none_or(|it| Instant::now() < it) {
            let until = deadline.map_or(self.next_reading(), |it| it.min(self.next_reading()));
            if let ending @ Some(_) = other.wait(self.signals, Some(until))? {
                return Ok(ending);
            }
            self.read_if_due()?;
        }
        Ok(None)
    }
}

impl Session<'_> {
    /// The sample has the load's time, and the server's memory. `stdout` gets the load's output.
    /// A run that is not `counted` ends with the load.
    pub fn run(&self, job: Job, stderr: &File, stdout: &File, counted: bool) -> Result<Sample> {
        let limit = self.time_limit.unwrap_or(READY_WITHIN);
        let is_stale =
            self.is_ready(|mut probe| probe.wait(self.signals, Some(Instant::now() + limit)))?;
        ensure!(!is_stale, "--ready holds before the server has started; is another one running?");

        let (server, started) = (self.launcher.start(job, self.signals)?, Instant::now());
        let mut watched =
            Watched { server, stderr, signals: self.signals, started, timeline_kib: Vec::new() };
        while !self.is_ready(|probe| watched.beside(probe, Some(started + limit)))? {
            ensure!(started.elapsed() < limit, "the server was not ready after {limit:?}");
            watched.rest(Instant::now() + BETWEEN_TRIES)?;
        }

        let (load, complaints) =
            (self.options.load.as_deref().unwrap_or_default(), scratch::file()?);
        let load = self.shell(load, stdout.try_clone()?.into(), complaints.try_clone()?.into())?;
        let ending = watched.beside(load, self.time_limit.map(|limit| started + limit))?;
        // A crash of the server explains more than the failure of its load.
        let loaded_kib = watched.read()?.kib;
        let (status, load) = ending.ok_or_else(|| past_limit(limit))?;
        check_exit(status, &complaints).context("the load")?;

        self.let_rest(&mut watched, if counted { self.options.quiet } else { Duration::ZERO })?;
        let quiet = watched.read()?;
        let peak = watched.timeline_kib.iter().fold(loaded_kib.max(quiet.kib), |a, &b| a.max(b));
        Ok(Sample {
            seconds: load.seconds,
            peak_rss_kib: peak,
            quiet_kib: Some(quiet.kib),
            timeline_kib: watched.timeline_kib,
            page_faults: quiet.page_faults,
            counters: watched.server.stop(),
            ..Sample::default()
        })
    }

    fn let_rest(&self, watched: &mut Watched, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while let Some(command) =
            self.options.quiet_load.as_deref().filter(|_| Instant::now() < end)
        {
            let complaints = scratch::file()?;
            let load = self.shell(command, Stdio::null(), complaints.try_clone()?.into())?;
            if let Some((status, _)) = watched.beside(load, Some(end))? {
                check_exit(status, &complaints).context("the quiet load")?;
            }
            watched.rest(end.min(watched.next_reading()))?;
        }
        watched.rest(end)
    }

    fn is_ready(
        &self,
        wait: impl FnOnce(Running) -> Result<Option<(ExitStatus, Sample)>>,
    ) -> Result<bool> {
        let ready = self.options.ready.as_deref().unwrap_or_default().trim();
        if let Ok(port) = ready.parse::<u16>() {
            return Ok(TcpStream::connect(("localhost", port)).is_ok());
        }
        let ending = wait(self.shell(ready, Stdio::null(), Stdio::null())?)?;
        Ok(ending.is_some_and(|(status, _)| status.success()))
    }

    fn shell(&self, line: &str, stdout: Stdio, stderr: Stdio) -> Result<Running> {
        let job = Job {
            program: Path::new("/bin/sh"),
            arguments: &["sh", "-c", line].map(OsString::from),
            environment: &[],
            streams: [Stdio::null(), stdout, stderr],
            counters: false,
        };
        self.launcher.start(job, self.signals)
    }
}
