//! One bin's stack of free blocks. The pointers live outside the blocks, so a write after free
//! cannot corrupt it.

use crate::config::bins::{Bin, Ruler};
use crate::config::header;
use crate::config::snapshot::{HeaderMode, Route, Snapshot};
use crate::meta::pool::{POOL, chunk_size};
use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How `free` deals with a block of this bin.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    /// The bin has no direct route.
    Cold,
    // The hot function checks the block in this way, and takes it.
    FullHeader,
    LightHeader,
    NoHeader,
    LiveByte,
    /// As `Lane::of` says, with the call counted.
    Counted,
    Monolithic,
}

impl Lane {
    pub fn of(bin: Bin, snapshot: &Snapshot) -> Self {
        match (snapshot.routes[bin.shape().class as usize], snapshot.header) {
            _ if !snapshot.hotcold => Self::Monolithic,
            _ if !bin.is_tiny() => Self::LiveByte,
            (Route::Cached | Route::Validated, _) => Self::Cold,
            (_, HeaderMode::Full) => Self::FullHeader,
            (_, HeaderMode::Light) => Self::LightHeader,
            (_, HeaderMode::Off) => Self::NoHeader,
        }
    }
}

/// All that the fast paths need for a bin, in half a cache line.
#[repr(C, align(32))]
pub struct Stack {
    blocks: Cell<*mut usize>,
    /// Atomic only so that statistics can read it. Relaxed accesses are plain moves.
    len: AtomicU32,
    /// `depth` if the default fast path may push, and otherwise 0: the stack then looks full.
    hot_depth: Cell<u32>,
    pub ruler: Ruler,
    depth: Cell<u16>,
    pub header: u8,
    pub lane: Lane,
}

/// Proof that a stack has room for one more block.
pub struct Vacancy<'a> {
    stack: &'a Stack,
    len: u32,
}

impl Vacancy<'_> {
    /// # Safety
    /// `block` is a free block of the stack's bin, and the stack has not changed since.
    #[inline(always)]
    pub unsafe fn fill(self, block: usize) {
        // SAFETY: `len` is below the depth.
        unsafe { self.stack.blocks.get().add(self.len as usize).write(block) };
        self.stack.len.store(self.len + 1, Relaxed);
    }
}

impl Stack {
    pub const fn closed() -> Self {
        Self {
            blocks: Cell::new(core::ptr::null_mut()),
            len: AtomicU32::new(0),
            hot_depth: Cell::new(0),
            ruler: Ruler::NOTHING,
            depth: Cell::new(0),
            header: 0,
            lane: Lane::Cold,
        }
    }

    pub(super) fn configure(&mut self, bin: Bin, snapshot: &Snapshot) {
        let shape = bin.shape();
        self.ruler = shape.ruler;
        self.header = header::for_class(shape.class);
        self.lane = if snapshot.counts() && bin.is_tiny() {
            Lane::Counted
        } else {
            Lane::of(bin, snapshot)
        };
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len.load(Relaxed) as usize
    }

    pub(super) fn depth(&self) -> usize {
        self.depth.get() as usize
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<usize> {
        let len = self.len.load(Relaxed).checked_sub(1)?;
        // SAFETY: the entries below the length are initialised.
        let block = unsafe { self.blocks.get().add(len as usize).read() };
        self.len.store(len, Relaxed);
        Some(block)
    }

    #[inline(always)]
    fn vacancy_below(&self, depth: u32) -> Option<Vacancy<'_>> {
        let len = self.len.load(Relaxed);
        (len < depth).then_some(Vacancy { stack: self, len })
    }

    #[inline(always)]
    pub fn vacancy(&self) -> Option<Vacancy<'_>> {
        self.vacancy_below(self.depth.get().into())
    }

    /// A vacancy, if the lane is `FullHeader`.
    #[inline(always)]
    pub fn hot_vacancy(&self) -> Option<Vacancy<'_>> {
        self.vacancy_below(self.hot_depth.get())
    }

    /// Lets `fill` write up to `count` blocks to the empty stack; it returns how many it wrote.
    pub(super) fn refill(&self, count: usize, fill: impl FnOnce(&mut [usize]) -> usize) {
        assert!((1..=self.depth()).contains(&count));
        // SAFETY: the array has `depth` entries, of mapped memory, and only this thread uses it.
        let len = fill(unsafe { core::slice::from_raw_parts_mut(self.blocks.get(), count) });
        self.len.store(len.min(count) as u32, Relaxed);
    }

    /// Removes the oldest blocks, all but `keep`, and passes them to `flush`.
    pub(super) fn shed<T: Default>(&self, keep: usize, flush: impl FnOnce(&mut [usize]) -> T) -> T {
        let len = self.len();
        if len <= keep {
            return T::default();
        }
        // SAFETY: the entries below the length are initialised, and only this thread uses them.
        let blocks = unsafe { core::slice::from_raw_parts_mut(self.blocks.get(), len) };
        self.len.store(keep as u32, Relaxed);
        let result = flush(&mut blocks[..len - keep]);
        blocks.copy_within(len - keep.., 0);
        result
    }

    /// Changes the depth to one that holds the present blocks. Fails if there is no memory.
    pub(super) fn set_depth(&self, depth: usize) -> Option<()> {
        let bytes =
            |depth: usize| if depth == 0 { 0 } else { chunk_size(depth * size_of::<usize>()) };
        assert!(self.len() <= depth);
        if bytes(depth) != bytes(self.depth()) {
            let mut pool = POOL.lock();
            let new =
                if depth == 0 { core::ptr::null_mut() } else { pool.take(bytes(depth))?.as_ptr() };
            if let Some(old) = NonNull::new(self.blocks.replace(new.cast())) {
                // SAFETY: both arrays hold `len` entries, and the old one came from the pool.
                unsafe {
                    old.as_ptr().copy_to_nonoverlapping(new.cast(), self.len());
                    pool.give(old.cast(), bytes(self.depth()));
                }
            }
        }
        self.depth.set(depth as u16);
        self.hot_depth.set(if self.lane == Lane::FullHeader { depth as u32 } else { 0 });
        Some(())
    }
}
