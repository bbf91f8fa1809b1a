//! The profile's file: its name, and writing it.

use super::{export::export, signal};
use crate::config::snapshot::snapshot;
use crate::observe::{path::Path, stack::Maps};
use crate::os::mapped::leave_mark;
use crate::os::text::{File, say};
use crate::os::{lock::Lock, process};
use core::ffi::{CStr, c_int};
use core::fmt::{Display, from_fn};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Which of the process's copies of hakmem this is, from 1. A preloaded library and each Rust
/// binary or library that holds the crate have heaps, and so profiles, of their own.
static COPY: AtomicUsize = AtomicUsize::new(1);

/// For the constructor: prepares the file and the signal that the variables ask for.
pub fn prepare() {
    claim_name();
    if snapshot().dump_signal != 0 {
        signal::install(snapshot().dump_signal);
    }
}

/// Copies share no symbol, so each leaves a mark in the mappings and counts those that are there.
/// Constructors run one at a time.
fn claim_name() {
    const MARK: &CStr = c"hakmem-heap-profile";
    let is_mark = |path: &[u8]| {
        path.strip_prefix(b"/memfd:").is_some_and(|name| name.starts_with(MARK.to_bytes()))
    };
    COPY.store(1 + Maps::read().iter().filter(|mapping| is_mark(mapping.path)).count(), Relaxed);
    leave_mark(MARK);
}

/// `.PID` for the first copy, and `.PID.2` and so on for the others.
fn suffix() -> impl Display {
    from_fn(|out| match COPY.load(Relaxed) {
        1 => write!(out, ".{}", process::id()),
        copy => write!(out, ".{}.{copy}", process::id()),
    })
}

fn save(contents: &[u8]) -> Result<(), c_int> {
    let path = Path::of(snapshot().heap_profile, suffix()).ok_or(libc::ENOMEM)?;
    let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_NOFOLLOW;
    let file = File::open(path.as_c_str(), flags)?;
    let result = file.write_all(contents);
    file.close();
    result
}

/// Writes the profile. The error is an errno value.
#[cold]
pub fn dump() -> Result<(), c_int> {
    if !snapshot().samples() {
        return Err(libc::ENOTSUP);
    }
    // So that two dumps do not mix.
    static DUMPING: Lock<()> = Lock::new(());
    let _dumping = DUMPING.lock();
    save(&export()?)
}

#[inline]
pub fn dump_if_signalled() {
    if signal::take() {
        dump_or_complain();
    }
}

#[cold]
pub fn dump_or_complain() {
    if let Err(errno) = dump() {
        let (path, suffix) = (snapshot().heap_profile.escape_ascii(), suffix());
        let cause = match errno {
            libc::ENOENT | libc::ENOTDIR => "no such directory",
            libc::EACCES | libc::EPERM | libc::EROFS => "permission denied",
            libc::ENOSPC => "the disk is full",
            libc::ENOMEM => "out of memory",
            libc::ELOOP => "it is a symbolic link",
            libc::ENAMETOOLONG => "the name is too long",
            _ => "see errno(3)",
        };
        say(format_args!("cannot write the heap profile {path}{suffix}: {cause} (errno {errno})"));
    }
}
