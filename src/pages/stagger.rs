//! Where a big block starts in its run or mapping.
//!
//! Blocks that are live together start at different lines of a page, or walking them in step would
//! overflow a few cache sets. Each takes the lowest line that is vacant, so that a program with few
//! blocks keeps coming back to lines that are still cached.

use super::ledger::Tally;
use crate::config::bins::{LINE, STAGGERS};
use crate::os::address::{Address, Size};

/// The bytes of a run or mapping that its block cannot use.
pub(super) fn margin(staggered: bool) -> Size {
    Size(if staggered { STAGGERS * LINE } else { 0 })
}

/// The least length of the run or mapping for a new block.
#[inline]
pub(super) fn room_for(size: Size, align: Size) -> Size {
    size.max(Size(1)) + margin(is_staggered(align))
}

#[inline]
pub(super) fn is_staggered(align: Size) -> bool {
    align.0 <= LINE
}

/// A bit for each line that one of an arena's blocks starts at. It is a hint, and has no lock.
pub struct Starts(Tally<usize>);

impl Starts {
    pub const fn new() -> Self {
        Self(Tally::new())
    }

    /// The offset of the arena's `ordinal`th block. Line 0 is left to those that are not staggered.
    #[inline]
    pub fn take(&self, ordinal: usize, staggered: bool) -> Size {
        let line = match (self.0.get() | 1).trailing_ones() as usize {
            _ if !staggered => 0,
            vacant @ ..=STAGGERS => vacant,
            _ => 1 + ordinal % STAGGERS,
        };
        self.0.set(self.0.get() | 1 << line);
        Size(line * LINE)
    }

    #[inline]
    pub fn give(&self, block: Address) {
        self.0.set(self.0.get() & !(1 << (block.0 / LINE % 64)));
    }
}
