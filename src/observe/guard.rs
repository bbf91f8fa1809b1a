//! Finding the program's heap bugs.
//!
//! The *guard* (`blocks`) puts a canary after a block, and holds it back after `free`.
//! `HAKMEM_TINY_GUARD` turns it on for tiny blocks, and `DEBUG` for all, with call stacks.
//! *Guard pages* (`fenced`) go around one block in many.
//!
//! Nothing here takes a lock of its own. So a signal handler can read all of it, and a thread that
//! vanishes in a `fork` loses at most the block that it had in its hands.

pub mod blocks;
mod demangle;
pub mod fenced;
mod fill;
mod quarantine;
mod records;
mod report;
mod traces;
mod trap;

pub use report::report;

use crate::config::snapshot::snapshot;

/// What the guard adds to a request, so that a short overrun reaches no other block.
pub const OVERHEAD: usize = 16;

/// For the constructor.
pub fn prepare() {
    if snapshot().explains_misuse() {
        demangle::prepare();
        trap::install();
    }
    if snapshot().guard_pages != 0 {
        fenced::prepare();
    }
}
