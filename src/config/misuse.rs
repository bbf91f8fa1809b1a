//! The faults that hakmem stops, and how it says so.

use super::snapshot::snapshot;
use crate::os::text::say;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    DoubleFree,
    UseOfFreed,
    Interior,
    Invalid,
    HeaderOverwritten,
    WriteAfterFree,
    ReadAfterFree,
    Overrun,
    Overread,
    Underrun,
}

/// Prints the fault and aborts. Returns only under `HAKMEM_ON_MISUSE=report`.
#[cold]
pub fn report(fault: Fault, address: usize) {
    announce(fault, address);
    conclude();
}

/// The first half of `report`, after which more may be said.
#[cold]
pub fn announce(fault: Fault, address: usize) {
    let name = match fault {
        Fault::DoubleFree => "double free",
        Fault::UseOfFreed => "use of a freed block",
        Fault::Interior => "interior pointer",
        Fault::Invalid => "invalid pointer",
        Fault::HeaderOverwritten => "header overwritten",
        Fault::WriteAfterFree => "write after free",
        Fault::ReadAfterFree => "read after free",
        Fault::Overrun => "buffer overrun",
        Fault::Overread => "buffer overread",
        Fault::Underrun => "buffer underrun",
    };
    say(format_args!("{name} at {address:#x}"));
}

#[cold]
pub fn conclude() {
    if snapshot().abort_on_misuse {
        // SAFETY: has no precondition.
        unsafe { libc::abort() }
    }
}
