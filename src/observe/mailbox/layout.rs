//! The mailbox's words, and what they mean. The `hakmem` command builds this file too.
//!
//! The command finds the mailbox by its first two fields, in the writable data of a loaded file.
//! It fills in a slot's `request`, then `asked` with a new ticket, and then rings the `bell`. The
//! process fills in `answer` and copies the ticket to `answered`. Commands keep out of each other's
//! way by locking the slot's range of /proc/PID/mem, which the process never sees.

use core::sync::atomic::AtomicUsize;

pub const MAGIC: [u8; 16] = *b"\xa0hakmem mailbox\xdd";
/// Of everything after `version`, and of the answers.
pub const VERSION: usize = 1;

#[repr(C, align(64))]
pub struct Mailbox {
    pub magic: [u8; 16],
    /// This tells the mailbox from a copy of its bytes.
    pub this: &'static Mailbox,
    pub version: usize,
    pub bell: AtomicUsize,
    pub slots: [Slot; SLOTS],
}

#[repr(C)]
pub struct Slot {
    /// An operation, and two arguments.
    pub request: [AtomicUsize; 3],
    pub asked: AtomicUsize,
    pub answered: AtomicUsize,
    /// An errno value or 0, and the address and length of bytes that stay until the next request.
    pub answer: [AtomicUsize; 3],
}

/// One for each subcommand, so that one's waiting request survives the others.
pub const SLOTS: usize = 3;

/// Frees the slot's last answer, as every request does.
pub const NOTHING: usize = 0;
/// Answers with the JSON of `HAKMEM_STATS=json`.
pub const STATS: usize = 1;
/// Answers with a word: the bytes given back.
pub const TRIM: usize = 2;
/// Starts a profile. The arguments are the rate or 0, and the milliseconds after which it stops by
/// itself. Fails with `EALREADY` if the process runs a profile of its own.
pub const START_PROFILE: usize = 3;
/// Answers with a `Table`, and stops a profile that `START_PROFILE` started.
pub const FETCH_PROFILE: usize = 4;
