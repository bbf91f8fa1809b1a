//! The command's side of the mailbox: finding it, and a request with its answer.

use super::shared::Mapping;
use super::shared::layout::{self, MAGIC, NOTHING, Slot, VERSION};
use super::{Target, printable, process::Process};
use anyhow::{Context, Result, bail, ensure};
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::mem::offset_of;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

/// Two million call stacks of the greatest depth.
const LONGEST_ANSWER: usize = 1 << 30;
/// How much of the process's data is searched at a time.
const CHUNK: usize = 1 << 20;
const LONGEST_NAP: Duration = Duration::from_millis(50);

/// The process made too few calls to reach a tick in time.
#[derive(Debug)]
pub struct Unanswered(String);

impl fmt::Display for Unanswered {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Unanswered {}

/// What the process said: its bytes, or an errno value.
pub type Answer = Result<Vec<u8>, io::Error>;

/// One slot of a process's mailbox.
pub struct Mailbox {
    pub process: Process,
    address: usize,
    slot: usize,
    timeout: Duration,
}

/// The address of each copy's mailbox, and the name of its file.
fn search(process: &Process) -> Result<Vec<(usize, String)>> {
    let maps = process.maps()?;
    let code: HashSet<_> =
        Mapping::all(&maps).filter(|it| it.is_code()).map(|it| it.path).collect();
    let mut found = Vec::new();
    for data in Mapping::all(&maps)
        .filter(|it| it.permissions == b"rw-p" && it.is_file() && code.contains(it.path))
    {
        for start in data.addresses.clone().step_by(CHUNK) {
            // A library may have been unloaded since.
            let bytes = process.read(start, CHUNK.min(data.addresses.end - start));
            let step = align_of::<layout::Mailbox>();
            for (bytes, address) in
                bytes.unwrap_or_default().chunks(step).zip((start..).step_by(step))
            {
                let rest = bytes.strip_prefix(&MAGIC);
                if rest.is_some_and(|rest| rest.starts_with(&address.to_ne_bytes())) {
                    found.push((address, printable(data.file_name())));
                }
            }
        }
    }
    Ok(found)
}

/// The copy that was asked for. By default, one that a program brought along beats the preload.
fn choose(mut copies: Vec<(usize, String)>, Target { pid, copy, .. }: &Target) -> Result<usize> {
    copies.sort_by_key(|(_, name)| name.starts_with("libhakmem"));
    let names = copies.iter().map(|(_, name)| name.as_str()).collect::<Vec<_>>().join(", ");
    let Some((first, name)) = copies.first() else {
        bail!("process {pid} does not use hakmem, or uses a version that takes no requests");
    };
    let Some(wanted) = copy else {
        if copies.len() > 1 {
            crate::complain(format_args!(
                "asking the copy in {name}; --copy chooses among {names}"
            ));
        }
        return Ok(*first);
    };
    let chosen = copies.iter().find(|(_, name)| name == wanted.trim());
    Ok(chosen.with_context(|| format!("process {pid} has hakmem in {names}, not in {wanted}"))?.0)
}

impl Mailbox {
    pub fn find(target: &Target, slot: usize) -> Result<Self> {
        let process = Process::open(target.pid)?;
        let address = choose(search(&process)?, target)?;
        let [version] = process.read_words(address + offset_of!(layout::Mailbox, version))?;
        ensure!(
            version == VERSION,
            "process {} runs another version of hakmem (mailbox {version}, not {VERSION}): use the \
             command that came with its library",
            target.pid
        );
        let slot = address + offset_of!(layout::Mailbox, slots) + slot * size_of::<Slot>();
        Ok(Self { process, address, slot, timeout: target.timeout })
    }

    /// Fails if the process has ended.
    pub fn check_alive(&self) -> Result<()> {
        self.process.read(self.address, 1).map(drop)
    }

    /// Whether `condition` came true before the timeout.
    fn wait_for(&self, mut condition: impl FnMut() -> Result<bool>) -> Result<bool> {
        let start = Instant::now();
        while !condition()? {
            if start.elapsed() >= self.timeout {
                return Ok(false);
            }
            thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(1), LONGEST_NAP));
        }
        Ok(true)
    }

    /// Does `work` while no other command uses the slot.
    pub fn alone<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let set_lock = |held| self.process.set_lock(self.slot..self.slot + size_of::<Slot>(), held);
        let pid = self.process.pid;
        ensure!(
            self.wait_for(|| set_lock(true))?,
            "another such command is busy with process {pid}"
        );
        let result = work();
        set_lock(false).and(result)
    }

    /// Leaves a request in place of any that is waiting, and returns its ticket.
    fn post(&self, request: [usize; 3]) -> Result<usize> {
        let ticket = RandomState::new().hash_one(()) as usize;
        self.process.write_words(self.slot + offset_of!(Slot, request), &request)?;
        self.process.write_words(self.slot + offset_of!(Slot, asked), &[ticket])?;
        self.process.write_words(self.address + offset_of!(layout::Mailbox, bell), &[1])?;
        Ok(ticket)
    }

    /// Withdraws a waiting request, and has the process free its last answer.
    pub fn clear(&self) {
        // It may have ended, which does as well.
        let _ = self.post([NOTHING, 0, 0]);
    }

    /// If there is no answer in time, the request stays, and the error ends with `otherwise`.
    pub fn request(&self, request: [usize; 3], otherwise: &str) -> Result<Answer> {
        let (ticket, pid) = (self.post(request)?, self.process.pid);
        let is_answered =
            || Ok(self.process.read_words(self.slot + offset_of!(Slot, answered))? == [ticket]);
        if !self.wait_for(is_answered)? {
            bail!(Unanswered(format!(
                "process {pid} is asleep, or has allocated too little in {} s to answer: {otherwise}",
                self.timeout.as_secs_f64()
            )));
        }
        let [errno, address, len] =
            self.process.read_words(self.slot + offset_of!(Slot, answer))?;
        if errno != 0 {
            return Ok(Err(io::Error::from_raw_os_error(errno as i32)));
        }
        ensure!(len <= LONGEST_ANSWER, "process {pid} gave an answer of more than 1 GiB");
        Ok(Ok(self.process.read(address, len)?))
    }
}
