//! `hakmem profile`: a heap profile of a running process, which the command names and writes.

mod output;
mod summary;
mod symbols;

use super::mailbox::Mailbox;
use super::shared::layout::{FETCH_PROFILE, START_PROFILE};
use super::shared::{Mapping, pprof, table::Table};
use super::{PROFILE_SLOT, Target, process::words, seconds};
use anyhow::{Context, Result, anyhow, bail};
use output::Output;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, atomic::AtomicBool, atomic::Ordering::Relaxed};
use std::time::{Duration, Instant};
use symbols::{Place, Symbols};

/// Record where a running process allocates, and what it does not free
///
/// Turns the heap profiler on for a while, writes a file for `go tool pprof`, and lists the call
/// stacks that hold most of what was allocated meanwhile. Ctrl-C ends the recording early.
/// If the process runs the profiler itself, this takes that profile, and leaves it running.
#[derive(clap::Args)]
#[command(verbatim_doc_comment, after_help = EXAMPLES)]
pub struct Options {
    #[command(flatten)]
    target: Target,

    /// How long to record; 0 only takes what the process has recorded [default: 30]
    #[arg(long, value_name = "N", value_parser = seconds)]
    seconds: Option<Duration>,

    /// The mean number of bytes between samples, such as 1 or 64K [default: 512K]
    #[arg(long, value_name = "BYTES", value_parser = rate)]
    rate: Option<usize>,

    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

const EXAMPLES: &str = "\
Examples:
  hakmem profile 1234 --seconds 60 -o heap.pb.gz
  go tool pprof -top -lines heap.pb.gz";

const DEFAULT_LENGTH: Duration = Duration::from_secs(30);

fn rate(text: &str) -> Result<usize> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    let size = size.ok().map(|size| size as usize).filter(|size| (1..=1 << 40).contains(size));
    size.ok_or(anyhow!("expected a size from 1 to 1T, such as 4096 or 64K"))
}

pub fn main(options: &Options) -> Result<ExitCode> {
    options.target.ask(PROFILE_SLOT, |mailbox| {
        let output = Output::create(&options.output)?;
        let mut words = mailbox.alone(|| {
            let answer = record(options, mailbox).and_then(|()| fetch(mailbox));
            mailbox.clear();
            answer
        })?;
        let table = Table::parse(&mut words).context("the process's answer is not a profile")?;
        let holders = summary::holders(&table);
        let (maps, mut places) = (mailbox.process.maps()?, HashMap::new());
        let message = pprof::encode(table, Mapping::all(&maps), |encoder, mapping, addresses| {
            let symbols = Symbols::of(&mailbox.process, mapping);
            let found = symbols.places(mapping, addresses);
            let lines = found.iter().map(|places| places.iter().map(Place::line));
            encoder.code(mapping, symbols.build_id(), addresses.iter().copied().zip(lines))?;
            places.extend(addresses.iter().copied().zip(found));
            Some(())
        });
        let message: Vec<u8> = message.context("out of memory")?;
        output.write(&message)?;
        // On stderr, so that the file can be standard output.
        _ = io::stderr().write_all(summary::render(&holders, &places).as_bytes());
        Ok(())
    })
}

fn record(options: &Options, mailbox: &Mailbox) -> Result<()> {
    let (pid, mut length) = (options.target.pid, options.seconds.unwrap_or(DEFAULT_LENGTH));
    if length.is_zero() {
        return Ok(());
    }
    let request = [START_PROFILE, options.rate.unwrap_or(0), length.as_millis() as usize];
    match mailbox.request(request, "no profile was started")? {
        Ok(_) => {
            crate::complain(format_args!("recording process {pid} for {} s", length.as_secs_f64()))
        }
        Err(error) if error.raw_os_error() == Some(libc::EALREADY) => {
            crate::complain(format_args!(
                "process {pid} runs its own profile: taking all of it, at its rate"
            ));
            length = options.seconds.unwrap_or_default();
        }
        Err(error) => bail!("process {pid} cannot start a profile: {error}"),
    }
    // The first signal ends the recording, and any later one the command.
    let (start, is_over) = (Instant::now(), Arc::new(AtomicBool::new(false)));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, is_over.clone())?;
        flag::register(signal, is_over.clone())?;
    }
    while start.elapsed() < length && !is_over.load(Relaxed) {
        mailbox.check_alive()?;
        std::thread::sleep(Duration::from_millis(20));
    }
    is_over.store(true, Relaxed);
    Ok(())
}

fn fetch(mailbox: &Mailbox) -> Result<Vec<usize>> {
    let pid = mailbox.process.pid;
    let later = "it keeps what it has recorded, so take that with --seconds 0 when it is awake";
    match mailbox.request([FETCH_PROFILE, 0, 0], later)? {
        Ok(bytes) => Ok(words(&bytes)),
        Err(error) if error.raw_os_error() == Some(libc::ENOTSUP) => {
            bail!("process {pid} has recorded no profile: give --seconds a time")
        }
        Err(error) => bail!("process {pid} cannot hand over its profile: {error}"),
    }
}
