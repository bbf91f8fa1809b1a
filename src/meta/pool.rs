//! Power-of-two chunks for metadata. Small ones are recycled; big ones are mappings of their own.

use crate::os::address::{Address, Size, Span};
use crate::os::lock::{Lock, Recover};
use crate::os::memory::{KIB, Kernel, Linux, MIB};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A cache line, so that two threads never share one.
const SMALLEST: usize = 64;
/// The largest page size, so that bigger chunks are whole pages.
const LARGEST: usize = 64 * KIB;
const ORDERS: usize = LARGEST.ilog2() as usize + 1;

/// One for each arena, so that threads on different cores seldom meet.
pub static POOLS: [Pool; 64] = [const { Pool(Lock::new(Chunks::NONE)) }; _];
/// For what belongs to no thread.
pub static POOL: &Pool = &POOLS[0];
static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// The bytes that all pools have mapped.
pub fn mapped() -> Size {
    Size(MAPPED.load(Relaxed))
}

pub struct Pool(Lock<Chunks>);

struct Chunks {
    /// For each power of two, a list linked through the chunks' first words.
    free: [usize; ORDERS],
    /// What is left of the newest mapping.
    next: usize,
    end: usize,
    mapped: usize,
}

impl Chunks {
    const NONE: Self = Self { free: [0; ORDERS], next: 0, end: 0, mapped: 0 };

    fn take(&mut self, size: usize) -> Option<usize> {
        match &mut self.free[size.ilog2() as usize] {
            0 => (self.end - self.next >= size).then(|| {
                self.next += size;
                self.next - size
            }),
            // SAFETY: `give` put the next link in the chunk.
            head => Some(core::mem::replace(head, unsafe { *(*head as *const usize) })),
        }
    }
}

impl Recover for Chunks {
    fn recover(&mut self) {
        *self = Self::NONE;
    }
}

/// The size of the chunk that holds `bytes`.
pub fn chunk_size(bytes: usize) -> usize {
    bytes.max(SMALLEST).next_power_of_two()
}

#[inline(never)]
fn map(len: usize) -> Option<usize> {
    let span = Linux.map(Address(0), Size(len))?;
    MAPPED.fetch_add(len, Relaxed);
    Some(span.start().0)
}

impl Pool {
    /// An uninitialised chunk for `bytes`, aligned to a cache line. This may call the kernel.
    pub fn take(&self, bytes: usize) -> Option<NonNull<u8>> {
        let size = chunk_size(bytes);
        NonNull::new(if size > LARGEST { map(size) } else { self.take_small(size) }? as *mut u8)
    }

    fn take_small(&self, size: usize) -> Option<usize> {
        let mut chunks = self.0.lock();
        if let Some(chunk) = chunks.take(size) {
            return Some(chunk);
        }
        let len = (chunks.mapped / 4).clamp(LARGEST, MIB).next_power_of_two();
        drop(chunks);
        let start = map(len)?;
        let mut chunks = self.0.lock();
        (chunks.next, chunks.end, chunks.mapped) = (start + size, start + len, chunks.mapped + len);
        Some(start)
    }

    /// # Safety
    /// `chunk` came from `take(bytes)` of any pool, and is not used again.
    pub unsafe fn give(&self, chunk: NonNull<u8>, bytes: usize) {
        let (size, start) = (chunk_size(bytes), Address(chunk.as_ptr() as usize));
        // SAFETY: the chunk is ours again, and aligned.
        unsafe {
            if size > LARGEST {
                MAPPED.fetch_sub(size, Relaxed);
                return Linux.discard(Span::claim(start..start + Size(size)));
            }
            let head = &mut self.0.lock().free[size.ilog2() as usize];
            chunk.cast().write(core::mem::replace(head, start.0));
        }
    }
}
