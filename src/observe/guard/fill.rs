//! Bytes that the program has no right to, and which show whether it wrote there.

use crate::os::address::Address;
use crate::slabs::slab::POISON;
use core::ops::Range;

/// Filling and checking more would make each `realloc` of a big block slow.
const LONGEST_CANARY: usize = 1024;

/// Offsets from a block's start, and the byte that belongs there.
pub struct Fill {
    block: Address,
    offsets: Range<isize>,
    byte: u8,
}

impl Fill {
    /// All the `room` of a freed block.
    pub fn poison(block: Address, room: usize) -> Self {
        Self { block, offsets: 0..room as isize, byte: POISON }
    }

    /// What follows the `size` bytes of a live block.
    pub fn canary(block: Address, size: usize, room: usize) -> Self {
        let end = room.min(size + LONGEST_CANARY);
        Self { block, offsets: size as isize..end as isize, byte: 0xCA }
    }

    /// What precedes a live block, within `room` bytes.
    pub fn canary_before(block: Address, room: usize) -> Self {
        Self { offsets: -(room.min(LONGEST_CANARY) as isize)..0, ..Self::canary(block, 0, 0) }
    }

    fn start(&self) -> *mut u8 {
        self.block.pointer().wrapping_offset(self.offsets.start)
    }

    /// Overlapping chunks that cover a fill of the usual length, which saves a call and its branches.
    #[inline(always)]
    fn short_chunks(&self) -> Option<[*mut [u8; 16]; 8]> {
        let last = self.offsets.len().checked_sub(16).filter(|&last| last <= 7 * 16)?;
        Some(core::array::from_fn(|index| self.start().wrapping_add(last.min(16 * index)).cast()))
    }

    /// # Safety
    /// Here and below, the bytes are accessible, and no correct code uses them.
    #[inline]
    pub unsafe fn write(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.short_chunks() {
                Some(chunks) => chunks.iter().for_each(|chunk| chunk.write([self.byte; _])),
                None => self.start().write_bytes(self.byte, self.offsets.len()),
            }
        }
    }

    /// The offset of the first byte that has changed.
    ///
    /// # Safety
    /// As above.
    #[inline]
    pub unsafe fn damage(&self) -> Option<isize> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { core::slice::from_raw_parts(self.start(), self.offsets.len()) };
        let is_whole = match self.short_chunks() {
            // SAFETY: they are among those bytes.
            Some(chunks) => chunks.iter().all(|chunk| unsafe { chunk.read() } == [self.byte; _]),
            // Each byte against the next is one `memcmp`.
            None => *bytes.first()? == self.byte && bytes[1..] == bytes[..bytes.len() - 1],
        };
        if is_whole {
            return None;
        }
        Some(self.offsets.start + bytes.iter().position(|&byte| byte != self.byte)? as isize)
    }
}
