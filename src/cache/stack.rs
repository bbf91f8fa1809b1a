//! One bin's stack of free blocks. The pointers live outside the blocks, so a write after free
//! cannot corrupt it.

use crate::config::bins::{Bin, Ruler, UNIT};
use crate::config::header;
use crate::config::snapshot::{HeaderMode, Route, Snapshot};
use crate::meta::pool::{POOL, chunk_size};
use core::cell::Cell;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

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

/// All that the fast paths need for a bin, in half a cache line. Loads are what those paths pay
/// for, so an empty stack is found by the null below its first entry, and not by a count.
///
/// The atomics are only for statistics to read. Relaxed accesses are plain moves.
#[repr(C, align(32))]
pub struct Stack {
    /// Just above the newest block.
    top: AtomicPtr<usize>,
    /// `end` if the lane is `FullHeader`, and otherwise null: the stack then looks full.
    hot_end: Cell<*mut usize>,
    end: AtomicPtr<usize>,
    pub ruler: Ruler,
    pub header: u8,
    pub lane: Lane,
    /// The order in the low four bits, and the overflows in the high four.
    state: AtomicU8,
}

const _: () = assert!(size_of::<Stack>() == 32);

/// The array of every stack of order 0.
static NO_BLOCKS: [usize; 1] = [0];

/// How many blocks a stack of this order holds.
pub const fn depth_of(order: u32) -> usize {
    (1 << order) - 1
}

/// Proof that a stack has room for one more block.
pub struct Vacancy<'a> {
    stack: &'a Stack,
    top: *mut usize,
}

impl Vacancy<'_> {
    /// # Safety
    /// `block` is a free block of the stack's bin, and the stack has not changed since.
    #[inline(always)]
    pub unsafe fn fill(self, block: usize) {
        // SAFETY: `top` is below the end.
        unsafe { self.top.write(block) };
        self.stack.top.store(self.top.wrapping_add(1), Relaxed);
    }
}

impl Stack {
    pub const fn closed() -> Self {
        let end = NO_BLOCKS.as_ptr_range().end.cast_mut();
        Self {
            top: AtomicPtr::new(end),
            hot_end: Cell::new(null_mut()),
            end: AtomicPtr::new(end),
            ruler: Ruler::NOTHING,
            header: 0,
            lane: Lane::Cold,
            state: AtomicU8::new(0),
        }
    }

    pub(super) fn configure(&mut self, bin: Bin, snapshot: &Snapshot) {
        self.ruler = bin.shape().ruler;
        self.header = header::for_class(bin.shape().class);
        self.lane = if snapshot.counts() && bin.is_tiny() {
            Lane::Counted
        } else {
            Lane::of(bin, snapshot)
        };
    }

    /// The array has two to this power entries, the null included.
    pub(super) fn order(&self) -> u32 {
        u32::from(self.state.load(Relaxed) % 16)
    }

    /// How often the stack has been found full since it was last found empty, up to 15.
    pub(super) fn overflows(&self) -> u32 {
        u32::from(self.state.load(Relaxed) / 16)
    }

    pub(super) fn set_overflows(&self, overflows: u32) {
        self.state.store((16 * overflows.min(15) + self.order()) as u8, Relaxed);
    }

    pub(super) fn depth(&self) -> usize {
        depth_of(self.order())
    }

    fn bottom(&self) -> *mut usize {
        self.end.load(Relaxed).wrapping_sub(self.depth())
    }

    /// From another thread, this may be any number up to the depth while the stack is resized.
    pub fn len(&self) -> usize {
        let bytes = self.top.load(Relaxed).addr().wrapping_sub(self.bottom().addr());
        self.depth().min(bytes / size_of::<usize>())
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<usize> {
        let top = self.top.load(Relaxed).wrapping_sub(1);
        // SAFETY: below the top there is a block or the null.
        let block = unsafe { top.read() };
        if block == 0 {
            return None;
        }
        self.top.store(top, Relaxed);
        Some(block)
    }

    #[inline(always)]
    fn vacancy_below(&self, end: *mut usize) -> Option<Vacancy<'_>> {
        let top = self.top.load(Relaxed);
        if top < end { Some(Vacancy { stack: self, top }) } else { None }
    }

    #[inline(always)]
    pub fn vacancy(&self) -> Option<Vacancy<'_>> {
        self.vacancy_below(self.end.load(Relaxed))
    }

    /// A vacancy, if the lane is `FullHeader`.
    #[inline(always)]
    pub fn hot_vacancy(&self) -> Option<Vacancy<'_>> {
        self.vacancy_below(self.hot_end.get())
    }

    /// Whether the newest blocks are spread over several units, or too few to tell.
    pub(super) fn is_scattered(&self) -> bool {
        const SAMPLE: usize = 7;
        self.len() < SAMPLE || {
            // SAFETY: the entries below the top hold blocks.
            let newest =
                unsafe { self.top.load(Relaxed).sub(SAMPLE).cast::<[usize; SAMPLE]>().read() };
            newest.windows(2).filter(|pair| pair[0] / UNIT != pair[1] / UNIT).count() > 1
        }
    }

    /// Lets `change` work on the lowest `count` entries; it returns how many hold blocks afterwards.
    pub(super) fn edit(&self, count: usize, change: impl FnOnce(&mut [usize]) -> usize) {
        assert!(count <= self.depth());
        // SAFETY: the array has that many entries, of mapped memory, and only this thread uses it.
        let len = change(unsafe { core::slice::from_raw_parts_mut(self.bottom(), count) });
        self.top.store(self.bottom().wrapping_add(len.min(count)), Relaxed);
    }

    /// Removes the oldest blocks, all but `keep`, and passes them to `flush`.
    pub(super) fn shed(&self, keep: usize, flush: impl FnOnce(&mut [usize])) {
        let len = self.len();
        if len > keep {
            self.edit(len, |blocks| {
                flush(&mut blocks[..len - keep]);
                blocks.copy_within(len - keep.., 0);
                keep
            });
        }
    }

    /// Changes to an order that holds the present blocks. Fails if there is no memory.
    pub(super) fn set_order(&self, order: u32) -> Option<()> {
        let bytes = |order: u32| size_of::<usize>() << order;
        let (old, len) = (self.bottom().wrapping_sub(1), self.len());
        assert!(len <= depth_of(order));
        let mut new = old;
        if order == 0
            || self.order() == 0
            || chunk_size(bytes(order)) != chunk_size(bytes(self.order()))
        {
            let mut pool = POOL.lock();
            new = NO_BLOCKS.as_ptr().cast_mut();
            // SAFETY: both arrays have room for the null and the blocks, and those of an order
            // above 0 belong to the pool.
            unsafe {
                if order > 0 {
                    new = pool.take(bytes(order))?.as_ptr().cast();
                    new.copy_from_nonoverlapping(old, 1 + len);
                }
                if self.order() > 0 {
                    pool.give(NonNull::new_unchecked(old).cast(), bytes(self.order()));
                }
            }
        }
        let end = new.wrapping_add(1 << order);
        self.top.store(new.wrapping_add(1 + len), Relaxed);
        self.end.store(end, Relaxed);
        self.state.store((16 * self.overflows() + order) as u8, Relaxed);
        self.hot_end.set(if self.lane == Lane::FullHeader { end } else { null_mut() });
        Some(())
    }
}
