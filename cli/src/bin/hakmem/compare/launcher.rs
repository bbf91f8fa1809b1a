//! One measured run, made through a very small program: `launcher.c`.
//!
//! A process's peak RSS survives `exec`, so it is never less than what the process had just after
//! its `fork`. For a child of this command that is 2 MiB or more, mostly our own code, which would
//! hide a small program's figure. The launcher's child holds less than any dynamic program.
//! The launcher also ends the program if this process is interrupted or killed.

use super::counters::{self, Counters};
use super::signals::Held;
use super::{arm, wait};
use anyhow::{Context, Result, ensure};
use hakmem_cli::report::Sample;
use rustix::event::{PollFd, PollFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::time::Instant;

const EXECUTABLE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/launcher"));

pub struct Job<'a> {
    pub program: &'a Path,
    /// With the program's name first.
    pub arguments: &'a [OsString],
    pub environment: &'a [(String, String)],
    /// Standard input, output and error.
    pub streams: [Stdio; 3],
    pub counters: bool,
}

/// The launcher as a file in memory, which works where the temporary directory is `noexec`.
pub struct Launcher(File);

impl Launcher {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the name ends in NUL.
        let descriptor = unsafe { libc::memfd_create(c"launcher".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is open, and nothing else owns it.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        file.write_all(EXECUTABLE)?;
        Ok(Self(file))
    }

    /// Here and below, it fails as soon as one of `signals` comes.
    pub fn start(&self, job: Job, signals: &Held) -> Result<Running> {
        let (socket, theirs) = UnixStream::pair()?;
        fcntl_setfd(&theirs, FdFlags::empty())?;
        let [stdin, stdout, stderr] = job.streams;
        let launcher = arm::clean_command(&format!("/proc/self/fd/{}", self.0.as_raw_fd()))
            .arg(theirs.as_raw_fd().to_string())
            .args(job.environment.iter().map(|(name, value)| format!("{name}={value}")))
            .arg("--")
            .arg(job.program)
            .args(job.arguments)
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
            .context("cannot start the launcher")?;
        drop(theirs);
        let (program, counters) = (job.program.into(), Counters::open(&[], launcher.id()));
        let mut running = Running { launcher, socket, program, counters, ending: None };
        running.next_line(signals, None)?;
        if job.counters {
            running.counters = Counters::open(&counters::HARDWARE, running.id());
        }
        running.socket.write_all(b"\n")?;
        Ok(running)
    }
}

/// A program that has been started. Dropping it ends the program and all that that started.
pub struct Running {
    launcher: Child,
    socket: UnixStream,
    program: PathBuf,
    counters: Counters,
    ending: Option<(ExitStatus, Sample)>,
}

impl Running {
    /// The process that the program and its orphans are children of.
    pub fn id(&self) -> u32 {
        self.launcher.id()
    }

    /// How the program ended, or nothing if it is still running at `deadline`.
    pub fn wait(
        &mut self,
        signals: &Held,
        deadline: Option<Instant>,
    ) -> Result<Option<(ExitStatus, Sample)>> {
        if self.ending.is_none()
            && let Some(readings) = self.next_line(signals, deadline)?
        {
            let (errno, status, nanoseconds, peak_rss_kib, page_faults): (i32, i32, f64, u64, u64) =
                serde_json::from_str(&readings)?;
            ensure!(
                errno == 0,
                "cannot run {}: {}",
                self.program.display(),
                io::Error::from_raw_os_error(errno)
            );
            let sample = Sample {
                seconds: nanoseconds / 1e9,
                peak_rss_kib,
                page_faults,
                ..Sample::default()
            };
            self.ending = Some((ExitStatus::from_raw(status), sample));
        }
        Ok(self.ending.clone())
    }

    /// For a program that has ended: what it has left running may go on.
    pub fn let_go(&mut self) -> io::Result<()> {
        self.socket.write_all(b"\n")
    }

    /// Returns the hardware counters.
    pub fn stop(mut self) -> BTreeMap<String, u64> {
        self.close();
        std::mem::replace(&mut self.counters, Counters::open(&[], 0)).read()
    }

    fn close(&mut self) {
        _ = self.socket.shutdown(Shutdown::Both);
        _ = self.launcher.wait();
    }

    fn next_line(&self, signals: &Held, deadline: Option<Instant>) -> Result<Option<String>> {
        let files = [PollFd::new(&self.socket, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
        let [has_line, is_interrupted] = wait::for_any(files, deadline)?;
        ensure!(!is_interrupted, "interrupted");
        let read = || {
            Ok(BufReader::new(&self.socket).lines().next().context("the launcher stopped")??)
        };
        has_line.then(read).transpose()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.close();
    }
}
