//! Power-of-two chunks for metadata. Small ones are cut from *sheets* that hold one size each, so
//! that a sheet can go back when its threads have gone. Big ones are mappings of their own.

use crate::os::address::{Address, Size, Span};
use crate::os::lock::{Lock, Recover};
use crate::os::memory::{KIB, Kernel, Linux};
use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// A cache line, so that two threads never share one.
const SMALLEST: usize = 64;
const LARGEST: usize = 16 * KIB;
/// The largest page size. A sheet starts at a multiple of it, with its header.
pub const SHEET: Size = Size::kib(64);
/// A list for each power of two. That of size 1 has the empty sheets.
const LISTS: usize = LARGEST.ilog2() as usize + 1;
const EMPTY: usize = 0;

/// One for each arena, so that threads on different cores seldom meet.
pub static POOLS: [Pool; 64] =
    [const { Pool { sheets: Lock::new(Sheets::NONE), has_empty: AtomicBool::new(false) } }; _];
/// For what belongs to no thread.
pub static POOL: &Pool = &POOLS[0];
static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// The bytes that all pools have mapped.
pub fn mapped() -> Size {
    Size(MAPPED.load(Relaxed))
}

/// The start of the chunk that holds `address`, if it was cut from a sheet for `bytes`.
#[inline]
pub fn chunk_around(address: Address, bytes: usize) -> Address {
    Address((address.0.wrapping_sub(SMALLEST) & !(chunk_size(bytes) - 1)).wrapping_add(SMALLEST))
}

pub struct Pool {
    sheets: Lock<Sheets>,
    has_empty: AtomicBool,
}

type Link = Option<&'static Header>;

/// The cells belong to the pool's lock.
struct Header {
    pool: &'static Pool,
    generation: u32,
    in_use: Cell<u32>,
    /// Chunks that have come back, linked through their first words, and then those never used.
    returned: Cell<usize>,
    fresh: Cell<usize>,
    previous: Cell<Link>,
    next: Cell<Link>,
}

const _: () = assert!(size_of::<Header>() <= SMALLEST);

// SAFETY: see above.
unsafe impl Sync for Header {}

impl Header {
    fn start(&self) -> Address {
        Address(&raw const *self as usize)
    }

    fn is_full(&self, size: usize) -> bool {
        self.returned.get() == 0 && self.fresh.get() + size > SHEET.0
    }
}

struct Sheets {
    /// The sheets with room.
    lists: [Link; LISTS],
    /// What is left of the newest mapping, and how many sheets that had.
    next: Address,
    end: Address,
    step: usize,
    /// Sheets of an earlier one were in lists that have been abandoned.
    generation: u32,
}

impl Recover for Sheets {
    fn recover(&mut self) {
        *self = Self { generation: self.generation + 1, ..Self::NONE };
    }
}

impl Sheets {
    const NONE: Self =
        Self { lists: [None; LISTS], next: Address(0), end: Address(0), step: 0, generation: 0 };

    fn push(&mut self, list: usize, sheet: &'static Header) {
        self.lists[list].inspect(|first| first.previous.set(Some(sheet)));
        sheet.previous.set(None);
        sheet.next.set(self.lists[list].replace(sheet));
    }

    fn remove(&mut self, list: usize, sheet: &'static Header) -> &'static Header {
        sheet.next.get().inspect(|next| next.previous.set(sheet.previous.get()));
        match sheet.previous.get() {
            Some(previous) => previous.next.set(sheet.next.get()),
            None => self.lists[list] = sheet.next.get(),
        }
        sheet
    }

    /// Adds a sheet to a list, unless there is none without mapping more.
    fn open(&mut self, list: usize, pool: &'static Pool) -> Link {
        let start = match self.lists[EMPTY] {
            Some(sheet) => self.remove(EMPTY, sheet).start(),
            None if self.next < self.end => {
                self.next = self.next + SHEET;
                self.next - SHEET
            }
            None => return None,
        };
        let header = start.pointer().cast::<Header>();
        let (in_use, returned, previous, next) = Default::default();
        // SAFETY: the sheet is unused, and stays mapped until it is taken off every list.
        let sheet = unsafe {
            let (generation, fresh) = (self.generation, Cell::new(SMALLEST));
            header.write(Header { pool, generation, in_use, returned, fresh, previous, next });
            &*header
        };
        self.push(list, sheet);
        Some(sheet)
    }

    fn take(&mut self, size: usize, pool: &'static Pool) -> Option<usize> {
        let list = size.ilog2() as usize;
        let sheet = self.lists[list].or_else(|| self.open(list, pool))?;
        let chunk = match sheet.returned.get() {
            0 => sheet.start().0 + sheet.fresh.replace(sheet.fresh.get() + size),
            // SAFETY: `give` put the next link in the chunk.
            chunk => sheet.returned.replace(unsafe { *(chunk as *const usize) }),
        };
        sheet.in_use.update(|count| count + 1);
        if sheet.is_full(size) {
            self.remove(list, sheet);
        }
        Some(chunk)
    }
}

/// The size of the chunk that holds `bytes`.
pub fn chunk_size(bytes: usize) -> usize {
    bytes.max(SMALLEST).next_power_of_two()
}

#[inline(never)]
fn map(len: Size) -> Option<Span> {
    Linux.map_aligned(len, SHEET).inspect(|_| _ = MAPPED.fetch_add(len.0, Relaxed))
}

/// # Safety
/// The range came from `map`, and is not used again.
#[inline(never)]
unsafe fn unmap(start: Address, len: Size) {
    MAPPED.fetch_sub(len.0, Relaxed);
    // SAFETY: the caller's promise.
    Linux.discard(unsafe { Span::claim(start..start + len) });
}

impl Pool {
    /// An uninitialised chunk for `bytes`, aligned to a cache line. This may call the kernel.
    pub fn take(&'static self, bytes: usize) -> Option<NonNull<u8>> {
        let size = chunk_size(bytes);
        if size > LARGEST {
            return NonNull::new(map(Size(size).max(SHEET))?.start().pointer());
        }
        loop {
            let mut sheets = self.sheets.lock();
            if let Some(chunk) = sheets.take(size, self) {
                return NonNull::new(chunk as *mut u8);
            }
            let step = (2 * sheets.step).clamp(4, 16);
            drop(sheets);
            let span = map(SHEET * step).or_else(|| map(SHEET))?;
            let mut sheets = self.sheets.lock();
            if sheets.next == sheets.end {
                (sheets.next, sheets.end, sheets.step) = (span.start(), span.range().end, step);
            } else {
                drop(sheets);
                // SAFETY: another thread was quicker, so this one's is not needed.
                unsafe { unmap(span.start(), span.len()) };
            }
        }
    }

    /// Unmaps an empty sheet, if there is one.
    pub fn release(&self) -> Option<()> {
        let mut sheets = self.has_empty.load(Relaxed).then(|| self.sheets.lock())?;
        let sheet = sheets.lists[EMPTY].map(|sheet| sheets.remove(EMPTY, sheet).start());
        self.has_empty.store(sheets.lists[EMPTY].is_some(), Relaxed);
        drop(sheets);
        // SAFETY: the sheet has no chunk in use, and is in no list.
        sheet.map(|start| unsafe { unmap(start, SHEET) })
    }
}

/// # Safety
/// `chunk` came from `take(bytes)`, and is not used again.
pub unsafe fn give(chunk: NonNull<u8>, bytes: usize) {
    let (size, start) = (chunk_size(bytes), Address(chunk.as_ptr() as usize));
    // SAFETY: the caller's promise. A small chunk is aligned, and lies in a sheet.
    unsafe {
        if size > LARGEST {
            return unmap(start, Size(size).max(SHEET));
        }
        let (sheet, list) =
            (&*start.round_down(SHEET).pointer().cast::<Header>(), size.ilog2() as usize);
        let mut sheets = sheet.pool.sheets.lock();
        if sheet.generation != sheets.generation {
            return;
        }
        if sheet.is_full(size) {
            sheets.push(list, sheet);
        }
        chunk.cast().write(sheet.returned.replace(start.0));
        sheet.in_use.update(|count| count - 1);
        // The last of its size stays, or a stack that comes and goes would map one each time.
        if sheet.in_use.get() == 0 && sheet.next.get().or(sheet.previous.get()).is_some() {
            sheets.remove(list, sheet);
            sheets.push(EMPTY, sheet);
            sheet.pool.has_empty.store(true, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn chunks_do_not_overlap_and_their_sheets_go_back() {
        let (pool, mut random, mut chunks) = (&POOLS[63], fastrand::Rng::with_seed(1), Vec::new());
        let give_back = |(chunk, bytes, byte): (NonNull<u8>, usize, u8)| {
            // SAFETY: the chunk is this test's, and was filled.
            unsafe {
                assert!(
                    core::slice::from_raw_parts(chunk.as_ptr(), bytes).iter().all(|&it| it == byte)
                );
                give(chunk, bytes);
            }
        };
        for _ in 0..20_000 {
            let (bytes, byte) = (1 << random.u32(3..16), random.u8(..));
            let chunk = pool.take(bytes).unwrap();
            // SAFETY: the chunk is that long.
            unsafe { chunk.write_bytes(byte, bytes) };
            chunks.push((chunk, bytes, byte));
            if random.u32(..8) > 0 {
                give_back(chunks.swap_remove(random.usize(..chunks.len())));
            }
        }
        chunks.into_iter().for_each(give_back);
        assert!(core::iter::from_fn(|| pool.release()).count() > 50);
        let sheets = pool.sheets.lock();
        assert!(
            sheets.lists.iter().flatten().all(|it| it.next.get().is_none() && it.in_use.get() == 0)
        );
    }
}
