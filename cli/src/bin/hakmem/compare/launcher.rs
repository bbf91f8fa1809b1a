//! One measured run, made from a fresh copy of this command.
//!
//! A process's peak RSS survives `exec`, so it starts from that of whatever forked it: the
//! anonymous memory after `fork`, and everything after the `vfork` of `posix_spawn`. A fresh
//! launcher holds less than the smallest dynamic program, however much `compare` itself has grown.

use super::arm::SETTING_PREFIX;
use super::counters::{self, Counters};
use anyhow::{Context, Result, ensure};
use hakmem_cli::report::Sample;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, Stdio};

pub const SUBCOMMAND: &str = "launch-measured-run";

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub program: OsString,
    /// With the program's name first.
    pub arguments: Vec<OsString>,
    pub environment: Vec<(String, String)>,
    pub stdin: OsString,
    pub stdout: OsString,
    pub stderr: OsString,
    pub counters: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Finished {
    /// As `wait` gives it.
    pub status: i32,
    pub sample: Sample,
}

/// The variables that this process has and that would make arms unequal.
pub fn stray_variables() -> impl Iterator<Item = OsString> {
    std::env::vars_os().map(|(name, _)| name).filter(|name| {
        name == "LD_PRELOAD"
            || name
                .as_encoded_bytes()
                .starts_with(SETTING_PREFIX.as_bytes())
    })
}

/// This very executable, even if a build has since replaced its file, without the stray variables.
pub fn this_command() -> Command {
    let mut command = Command::new("/proc/self/exe");
    for name in stray_variables() {
        command.env_remove(name);
    }
    command
}

/// Has a launcher carry out `job`.
pub fn launch(job: &Job) -> Result<Finished> {
    let mut command = this_command();
    command
        .arg(SUBCOMMAND)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut launcher = command.spawn().context("cannot start the launcher")?;
    let input = launcher.stdin.take().expect("stdin is piped");
    serde_json::to_writer(io::BufWriter::new(input), job)?;
    let output = launcher.wait_with_output()?;
    ensure!(
        output.status.success(),
        "the launcher stopped ({})",
        output.status
    );
    serde_json::from_slice::<Result<Finished, String>>(&output.stdout)?.map_err(anyhow::Error::msg)
}

/// The launcher's side of [`launch`].
pub fn main() -> Result<ExitCode> {
    let job: Job = serde_json::from_reader(io::stdin().lock())?;
    let result = measure(&job).map_err(|error| format!("{error:#}"));
    crate::print(&serde_json::to_string(&result)?)?;
    Ok(ExitCode::SUCCESS)
}

fn measure(job: &Job) -> Result<Finished> {
    let mut command = Command::new(&job.program);
    command
        .arg0(&job.arguments[0])
        .args(&job.arguments[1..])
        .envs(job.environment.iter().cloned())
        .stdin(File::open(&job.stdin)?)
        .stdout(File::create(&job.stdout)?)
        .stderr(File::create(&job.stderr)?);
    let (mut from_child, mut to_parent) = io::pipe()?;
    // The child takes the first reading itself, so that the cost of the fork is not the program's.
    // Having this hook also makes `spawn` use fork rather than vfork.
    let send_reading = move || {
        to_parent.write_all(&page_faults(&usage(libc::RUSAGE_SELF)).to_ne_bytes())?;
        to_parent.write_all(&nanoseconds().to_ne_bytes())
    };
    // SAFETY: the launcher has one thread, and the hook only makes system calls.
    unsafe { command.pre_exec(send_reading) };
    let counters = Counters::open(if job.counters {
        &counters::HARDWARE
    } else {
        &[]
    });

    let status = command.status();
    let end = nanoseconds();
    let status = status.with_context(|| format!("cannot run {}", job.program.display()))?;

    drop(command); // It holds the pipe open.
    let mut receive = || -> Result<u64> {
        let mut bytes = [0; 8];
        from_child.read_exact(&mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    };
    let (faults_before, start) = (receive()?, receive()?);
    let used = usage(libc::RUSAGE_CHILDREN);
    let sample = Sample {
        seconds: (end - start) as f64 / 1e9,
        throughput: None,
        peak_rss_kib: used.ru_maxrss as u64,
        page_faults: page_faults(&used) - faults_before,
        counters: counters.read(),
    };
    Ok(Finished {
        status: status.into_raw(),
        sample,
    })
}

fn page_faults(usage: &libc::rusage) -> u64 {
    (usage.ru_minflt + usage.ru_majflt) as u64
}

fn usage(who: libc::c_int) -> libc::rusage {
    let mut usage = MaybeUninit::zeroed();
    // SAFETY: the pointer is to a whole rusage, for which zeros are valid too.
    unsafe {
        libc::getrusage(who, usage.as_mut_ptr());
        usage.assume_init()
    }
}

/// The monotonic clock as a number, which unlike an `Instant` can go through a pipe.
fn nanoseconds() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a whole timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
