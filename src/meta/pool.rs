//! Power-of-two chunks for metadata. Small ones are recycled; big ones are mappings of their own.

use crate::os::lock::Lock;
use crate::os::memory::{KIB, Linux, MIB, Os};
use core::ptr::NonNull;

/// A cache line, so that two threads never share one.
const SMALLEST: usize = 64;
/// The largest page size, so that bigger chunks are whole pages.
const LARGEST: usize = 64 * KIB;
const ORDERS: usize = LARGEST.ilog2() as usize + 1;

pub static POOL: Lock<Pool> = Lock::new(Pool { free: [0; ORDERS], next: 0, end: 0, mapped: 0 });

pub struct Pool {
    /// For each power of two, a list linked through the chunks' first words.
    free: [usize; ORDERS],
    next: usize,
    end: usize,
    pub mapped: usize,
}

/// The size of the chunk that holds `bytes`.
pub fn chunk_size(bytes: usize) -> usize {
    bytes.max(SMALLEST).next_power_of_two()
}

impl Pool {
    /// An uninitialised chunk for `bytes`, aligned to a cache line.
    pub fn take(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        let size = chunk_size(bytes);
        let chunk = match self.free.get_mut(size.ilog2() as usize) {
            None => self.map(size)?,
            Some(0) => self.carve(size)?,
            // SAFETY: `give` put the next link in the chunk.
            Some(head) => core::mem::replace(head, unsafe { *(*head as *const usize) }),
        };
        NonNull::new(chunk as *mut u8)
    }

    /// # Safety
    /// `chunk` came from `take(bytes)`, and is not used again.
    pub unsafe fn give(&mut self, chunk: NonNull<u8>, bytes: usize) {
        let size = chunk_size(bytes);
        // SAFETY: the chunk is ours again, and aligned.
        unsafe {
            match self.free.get_mut(size.ilog2() as usize) {
                Some(head) => chunk.cast().write(core::mem::replace(head, chunk.as_ptr() as usize)),
                None if Linux.unmap(chunk.as_ptr() as usize, size) => self.mapped -= size,
                None => {}
            }
        }
    }

    fn carve(&mut self, size: usize) -> Option<usize> {
        if self.end - self.next < size {
            let len = (self.mapped / 4).clamp(LARGEST, MIB).next_power_of_two();
            self.next = self.map(len)?;
            self.end = self.next + len;
        }
        self.next += size;
        Some(self.next - size)
    }

    fn map(&mut self, len: usize) -> Option<usize> {
        Linux.map(0, len).inspect(|_| self.mapped += len)
    }
}
