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
use rustix::event::PollFlags;
use rustix::io::{FdFlags, fcntl_setfd};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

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

    /// Fails as soon as one of `signals` comes, once the program and its children have ended.
    pub fn launch(&self, job: Job, signals: &Held) -> Result<(ExitStatus, Sample)> {
        let (socket, theirs) = UnixStream::pair()?;
        fcntl_setfd(&theirs, FdFlags::empty())?;
        let [stdin, stdout, stderr] = job.streams;
        let mut launcher = arm::clean_command(&format!("/proc/self/fd/{}", self.0.as_raw_fd()))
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
        let events: &[_] = if job.counters { &counters::HARDWARE } else { &[] };
        let result = next_line(&socket, signals).and_then(|_ready| {
            let counters = Counters::open(events, launcher.id());
            (&socket).write_all(b"\n")?;
            let readings = next_line(&socket, signals)?;
            (&socket).write_all(b"\n")?;
            Ok((readings, counters))
        });
        drop(socket);
        launcher.wait()?;
        let (readings, counters) = result?;

        let (errno, status, nanoseconds, peak_rss_kib, page_faults): (i32, i32, f64, u64, u64) =
            serde_json::from_str(&readings)?;
        ensure!(
            errno == 0,
            "cannot run {}: {}",
            job.program.display(),
            io::Error::from_raw_os_error(errno)
        );
        let sample = Sample {
            seconds: nanoseconds / 1e9,
            throughput: None,
            peak_rss_kib,
            page_faults,
            counters: counters.read(),
            output: None,
        };
        Ok((ExitStatus::from_raw(status), sample))
    }
}

fn next_line(socket: &UnixStream, signals: &Held) -> Result<String> {
    ensure!(wait::until(socket, PollFlags::IN, signals)?, "interrupted");
    let line = BufReader::new(socket).lines().next();
    Ok(line.context("the launcher stopped")??)
}
