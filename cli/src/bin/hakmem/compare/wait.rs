//! Waiting for a descriptor, unless something else comes first.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use std::io;
use std::os::fd::AsFd;

/// Waits until `file` has one of `events`, or has closed. False if `stop` is readable, or closed.
pub fn until(file: impl AsFd, events: PollFlags, stop: impl AsFd) -> io::Result<bool> {
    let mut both = [PollFd::new(&file, events), PollFd::new(&stop, PollFlags::IN)];
    retry_on_intr(|| poll(&mut both, None))?;
    Ok(both[1].revents().is_empty())
}
