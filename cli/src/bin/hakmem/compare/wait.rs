//! Waiting for a descriptor, unless something else comes first.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

/// Waits until one of `files` has its events or has closed, or until `deadline`. Says which have.
pub fn for_any<const N: usize>(
    mut files: [PollFd; N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let left = |it: Instant| Timespec::try_from(it.saturating_duration_since(Instant::now())).ok();
    retry_on_intr(|| poll(&mut files, deadline.and_then(left).as_ref()))?;
    Ok(files.map(|file| !file.revents().is_empty()))
}

/// Waits until `file` has one of `events`, or has closed. False if `stop` is readable, or closed.
pub fn until(file: impl AsFd, events: PollFlags, stop: impl AsFd) -> io::Result<bool> {
    Ok(!for_any([PollFd::new(&file, events), PollFd::new(&stop, PollFlags::IN)], None)?[1])
}
