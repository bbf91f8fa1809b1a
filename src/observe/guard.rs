//! `HAKMEM_TINY_GUARD`: canaries after tiny blocks, poison in freed ones, and a quarantine.
//!
//! A guarded slot holds the block, at least one canary byte, and the block's size in its last two
//! bytes. A free slot is all poison, from the moment that its slab is made.

use crate::config::bins::Bin;
use crate::config::misuse::{self, Fault};
use crate::config::snapshot::snapshot;
use crate::meta::array::Array;
use crate::os::address::Address;
use crate::os::lock::{Lock, Recover, start_afresh};
use crate::slabs::slab::POISON;

const CANARY: u8 = 0xCA;
const TRAILER: usize = size_of::<u16>();
/// What the guard adds to a request.
pub const OVERHEAD: usize = 1 + TRAILER;
/// A freed block waits for this many later frees.
const QUARANTINE_BLOCKS: usize = 4096;

/// The bytes of a tiny slot after its header.
pub struct Slot<'a>(&'a mut [u8]);

impl Slot<'_> {
    /// # Safety
    /// `block` starts a block of the tiny `bin`, which no other thread is using.
    pub unsafe fn of(block: Address, bin: Bin) -> Self {
        let len = bin.shape().size as usize - snapshot().header_len();
        // SAFETY: the caller's promise.
        Self(unsafe { core::slice::from_raw_parts_mut(block.pointer(), len) })
    }

    /// Reports a free slot that has been written to, and poisons it again.
    pub fn verify_poison(&mut self) {
        if self.0.iter().any(|&byte| byte != POISON) {
            misuse::report(Fault::WriteAfterFree, self.0.as_ptr() as usize);
            self.poison();
        }
    }

    pub fn poison(&mut self) {
        self.0.fill(POISON);
    }

    /// Prepares a free slot for a block of `size` bytes.
    pub fn arm(&mut self, size: usize) {
        self.verify_poison();
        let (body, trailer) = self.0.split_at_mut(self.0.len() - TRAILER);
        body[size..].fill(CANARY);
        trailer.copy_from_slice(&(size as u16).to_le_bytes());
    }

    /// The size of the live block in this slot.
    pub fn size(&self) -> Result<usize, Fault> {
        let (body, &trailer) = self.0.split_last_chunk().ok_or(Fault::Overrun)?;
        let size = u16::from_le_bytes(trailer) as usize;
        match body.get(size..) {
            _ if trailer == [POISON; TRAILER] => Err(Fault::DoubleFree),
            Some(slack) if !slack.is_empty() && slack.iter().all(|&byte| byte == CANARY) => {
                Ok(size)
            }
            _ => Err(Fault::Overrun),
        }
    }
}

pub struct Quarantine {
    blocks: Array<(Address, Bin)>,
    oldest: usize,
}

pub static QUARANTINE: Lock<Quarantine> = Lock::new(Quarantine::EMPTY);

impl Recover for Quarantine {
    fn recover(&mut self) {
        start_afresh(self, Self::EMPTY);
    }
}

impl Quarantine {
    const EMPTY: Self = Self { blocks: Array::new(), oldest: 0 };

    /// Checks the poison of the blocks that are still held. A report may lead to a crash handler
    /// that frees, so they are taken out of the lock meanwhile.
    pub fn verify_at_exit() {
        let held = core::mem::replace(&mut *QUARANTINE.lock(), Self::EMPTY);
        // SAFETY: the quarantine held freed tiny blocks.
        held.blocks
            .iter()
            .for_each(|&(block, bin)| unsafe { Slot::of(block, bin) }.verify_poison());
        start_afresh(&mut *QUARANTINE.lock(), held);
    }

    /// Holds a freed block back, and returns the one whose time is up.
    pub fn exchange(&mut self, block: (Address, Bin)) -> Option<(Address, Bin)> {
        if self.blocks.len() < QUARANTINE_BLOCKS {
            return self.blocks.extend(&[block]).is_none().then_some(block);
        }
        let released = core::mem::replace(&mut self.blocks[self.oldest], block);
        self.oldest = (self.oldest + 1) % QUARANTINE_BLOCKS;
        Some(released)
    }

    pub fn blocks(&self) -> &[(Address, Bin)] {
        &self.blocks
    }
}
