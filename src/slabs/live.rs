//! The live byte: what the header is to a tiny block, kept out of line for a mid one.
//!
//! Mid blocks are at least 1 KiB apart and start on a multiple of 64, so one byte for each KiB of
//! address can say whether a live block starts there, and exactly where. A bit would need atomic
//! read-modify-writes, because neighbours may belong to other threads.

use crate::os::address::Address;
use crate::pages::segment::{Run, live_byte};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

const FREED: u8 = 0;
/// Never handed out since the kernel zeroed it.
const ZEROED: u8 = 2;

/// Odd, so that it differs from the two values above.
#[inline(always)]
fn tag(block: Address) -> u8 {
    (block.0 >> 2) as u8 | 1
}

pub struct LiveByte {
    byte: &'static AtomicU8,
    block: Address,
}

impl LiveByte {
    /// # Safety
    /// `block` lies in a mid slab.
    #[inline(always)]
    pub unsafe fn of(block: Address) -> Self {
        // SAFETY: slabs lie in segments.
        Self { byte: unsafe { live_byte(block) }, block }
    }

    #[inline(always)]
    pub fn is_live(&self) -> bool {
        self.block.0.is_multiple_of(8) && self.byte.load(Relaxed) == tag(self.block)
    }

    /// Makes the block live, and returns how many of its first `len` bytes may not be zero.
    #[inline(always)]
    pub fn issue(&self, len: usize) -> usize {
        let stale = if self.byte.load(Relaxed) == ZEROED { 0 } else { len };
        self.set_live();
        stale
    }

    #[inline(always)]
    pub fn set_live(&self) {
        self.byte.store(tag(self.block), Relaxed);
    }

    #[inline(always)]
    pub fn set_freed(&self) {
        self.byte.store(FREED, Relaxed);
    }
}

/// Prepares the live bytes of a new slab.
pub(super) fn reset(run: &Run, zeroed: bool) {
    let value = if zeroed { ZEROED } else { FREED };
    run.first().live_bytes(run.units()).iter().for_each(|byte| byte.store(value, Relaxed));
}
