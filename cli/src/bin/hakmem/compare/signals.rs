//! Holds back the signals that would end this process, until the race has been wound up.

use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH, c_int, sigset_t};
use rustix::event::{PollFd, PollFlags};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::process::ExitCode;
use std::time::Instant;
use std::{iter, mem, ptr};

const NOT_FATAL: [c_int; 7] = [SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH];

/// As a descriptor, it is readable once a signal has come.
pub struct Held {
    arrivals: File,
    mask_before: sigset_t,
}

#[derive(Clone, Copy)]
pub struct Signal(pub c_int);

impl Held {
    /// Call it before any thread starts. A signal that is ignored, as under `nohup`, stays so.
    pub fn new() -> io::Result<Self> {
        // SAFETY: zeros are an empty set and a valid action, and each pointer is to a local. The
        // new descriptor has no other owner.
        unsafe {
            let [mut fatal, mut mask_before]: [sigset_t; 2] = mem::zeroed();
            for signal in (1..=libc::SIGRTMAX()).filter(|signal| !NOT_FATAL.contains(signal)) {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                if action.sa_sigaction == libc::SIG_DFL {
                    libc::sigaddset(&mut fatal, signal);
                }
            }
            let descriptor = libc::signalfd(-1, &fatal, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            if descriptor < 0 {
                return Err(io::Error::last_os_error());
            }
            libc::sigprocmask(libc::SIG_BLOCK, &fatal, &mut mask_before);
            Ok(Self { arrivals: File::from_raw_fd(descriptor), mask_before })
        }
    }

    /// Fails if a signal comes first.
    pub fn sleep(&self, until: Instant) -> anyhow::Result<()> {
        let [is_interrupted] =
            super::wait::for_any([PollFd::new(self, PollFlags::IN)], Some(until))?;
        anyhow::ensure!(!is_interrupted, "interrupted");
        Ok(())
    }

    /// Takes every signal that has come, since a supervisor may send several, and returns one.
    pub fn take(&self) -> Option<Signal> {
        let next = || {
            let mut record = [0; size_of::<libc::signalfd_siginfo>()];
            (&self.arrivals).read_exact(&mut record).ok()?;
            Some(Signal(c_int::from_ne_bytes(*record.first_chunk()?)))
        };
        iter::from_fn(next).last()
    }
}

impl AsFd for Held {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.arrivals.as_fd()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the set is the one that the kernel filled in.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.mask_before, ptr::null_mut()) };
    }
}

impl Signal {
    /// Ends this process by the signal, so that a shell's loop stops too. That cannot end a
    /// container's first process, which gets the status that a shell would show.
    pub fn raise(self) -> ExitCode {
        // SAFETY: has no precondition.
        unsafe { libc::raise(self.0) };
        ExitCode::from(128 + self.0 as u8)
    }
}
