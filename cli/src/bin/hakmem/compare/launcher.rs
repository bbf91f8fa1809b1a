//! One measured run, made through a very small program: `launcher.c`.
//!
//! A process's peak RSS survives `exec`, so it is never less than what the process had just after
//! its `fork`. For a child of this command that is 2 MiB or more, mostly our own code, which would
//! hide a small program's figure. The launcher's child holds less than any dynamic program.

use super::arm;
use super::counters::{self, Counters};
use anyhow::{Context, Result, ensure};
use hakmem_cli::report::Sample;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

const EXECUTABLE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/launcher"));

pub struct Job<'a> {
    pub program: &'a Path,
    /// With the program's name first.
    pub arguments: &'a [OsString],
    pub environment: &'a [(String, String)],
    /// The files for standard input, output and error.
    pub streams: [&'a Path; 3],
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

    pub fn launch(&self, job: &Job) -> Result<(ExitStatus, Sample)> {
        let mut launcher = arm::clean_command(&format!("/proc/self/fd/{}", self.0.as_raw_fd()))
            .args(job.streams)
            .args(job.environment.iter().map(|(name, value)| format!("{name}={value}")))
            .arg("--")
            .arg(job.program)
            .args(job.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start the launcher")?;
        let ready = launcher.stdout.as_mut().expect("stdout is piped").read_exact(&mut [0]);
        let events: &[_] = if job.counters { &counters::HARDWARE } else { &[] };
        let counters = Counters::open(events, launcher.id());
        // This closes the launcher's input, which starts the run.
        let output = launcher.wait_with_output()?;
        ensure!(
            ready.is_ok() && output.status.success(),
            "the launcher stopped ({})",
            output.status
        );

        let (errno, status, nanoseconds, peak_rss_kib, page_faults): (i32, i32, f64, u64, u64) =
            serde_json::from_slice(&output.stdout)?;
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
        };
        Ok((ExitStatus::from_raw(status), sample))
    }
}
