//! One bin's stack of free blocks. The pointers live outside the blocks, so a write after free
//! cannot corrupt it.

use super::seal::{Column, SEAL};
use crate::config::bins::{Bin, Ruler, UNIT};
use crate::config::header;
use crate::config::snapshot::{HeaderMode, Route, Snapshot};
use crate::meta::pool::{self, Pool, SHEET, chunk_size};
use crate::os::address::{Address, Size};
use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{self, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU16, AtomicUsize};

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
    /// Not a bin's: the unit's descriptor says whether it is a large block or a private heap's slab.
    Indirect,
}

impl Lane {
    /// The lane of the bin's direct route, whether or not that is on.
    #[inline(always)]
    pub fn direct(bin: Bin, snapshot: &Snapshot) -> Self {
        match snapshot.header {
            _ if !bin.is_tiny() => Self::LiveByte,
            HeaderMode::Full => Self::FullHeader,
            HeaderMode::Light => Self::LightHeader,
            HeaderMode::Off => Self::NoHeader,
        }
    }

    pub fn of(bin: Bin, snapshot: &Snapshot) -> Self {
        match snapshot.routes[bin.shape().class as usize] {
            _ if !snapshot.hotcold => Self::Monolithic,
            _ if snapshot.guards(bin) => Self::Cold,
            Route::Cached | Route::Validated if bin.is_tiny() => Self::Cold,
            _ => Self::direct(bin, snapshot),
        }
    }
}

/// All that the fast paths need for a bin, in half a cache line. Loads are what those paths pay
/// for, so an empty stack is found by the null below its first entry, and not by a count.
///
/// Other threads read only the atomics. On x86-64 their accesses are plain moves.
#[repr(C, align(32))]
pub struct Stack {
    /// The newest entry, or the null.
    at: AtomicPtr<Address>,
    newest: Cell<usize>,
    pub ruler: Ruler,
    /// `last` if the lane is `FullHeader`, and otherwise 0: the stack then looks full.
    hot_last: Cell<u16>,
    /// Where in the array's sheet the last entry is that may be used, or 0 if there is no depth.
    last: AtomicU16,
    pub header: u8,
    lane: Cell<Lane>,
    /// The order in the low four bits, and the overflows in the high four.
    state: AtomicU8,
}

const _: () = assert!(size_of::<Stack>() == 32 && SHEET.0 == 1 << u16::BITS);

/// The array of every stack of order 0.
static NO_BLOCKS: [AtomicUsize; 1] = [AtomicUsize::new(0)];

/// How many blocks a stack of this order holds.
pub const fn depth_of(order: u32) -> usize {
    (1 << order) - 1
}

/// Proof that a stack has room for one more block.
pub struct Vacancy<'a> {
    stack: &'a Stack,
    top: usize,
}

impl Vacancy<'_> {
    /// `retire` makes the last change to the block, before anybody else can have it.
    ///
    /// # Safety
    /// `block` is a free block of the stack's bin, and the stack has not changed since.
    #[inline(always)]
    pub unsafe fn fill(self, block: Address, retire: impl FnOnce()) {
        // SAFETY: `top` is below the end.
        unsafe { self.stack.push_word(self.top, block.0, retire) };
    }
}

impl Column for Stack {
    const STEP: usize = size_of::<Address>();

    #[inline(always)]
    fn top(&self, order: Ordering) -> usize {
        (self.at.load(order) as usize).wrapping_add(Self::STEP)
    }

    #[inline(always)]
    fn set_top(&self, top: usize, order: Ordering) {
        self.at.store(top.wrapping_sub(Self::STEP) as _, order);
    }

    fn bottom(&self) -> usize {
        let sheet = Address(self.at.load(Relaxed) as usize).round_down(SHEET);
        match Size(self.last.load(Relaxed).into()) {
            Size::ZERO => NO_BLOCKS.as_ptr_range().end as usize,
            last => pool::chunk_around(sheet + last, Self::STEP << self.order()).0 + Self::STEP,
        }
    }

    #[inline(always)]
    fn newest(&self) -> &Cell<usize> {
        &self.newest
    }

    #[inline(always)]
    unsafe fn load(&self, at: usize) -> usize {
        // SAFETY: the position is in the array, here and below.
        unsafe { AtomicUsize::from_ptr(at as _) }.load(Relaxed)
    }

    #[inline(always)]
    unsafe fn store(&self, at: usize, word: usize) {
        // SAFETY: as above.
        unsafe { AtomicUsize::from_ptr(at as _) }.store(word, Relaxed);
    }

    /// The compiler would not fold an atomic load into the comparison.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn is_block(&self, at: usize) -> bool {
        // SAFETY: as above, and the instruction is a relaxed load.
        unsafe {
            core::arch::asm!("cmp qword ptr [{}], 0", "jle {}",
                in(reg) at, label { return false }, options(nostack, readonly));
        }
        true
    }

    unsafe fn set_bits(&self, at: usize, bits: usize) {
        // SAFETY: as above.
        unsafe { AtomicUsize::from_ptr(at as _) }.fetch_or(bits, Relaxed);
    }
}

impl Stack {
    pub const fn closed() -> Self {
        Self {
            at: AtomicPtr::new(NO_BLOCKS.as_ptr().cast_mut().cast()),
            newest: Cell::new(0),
            hot_last: Cell::new(0),
            last: AtomicU16::new(0),
            ruler: Ruler::NOTHING,
            header: 0,
            lane: Cell::new(Lane::Cold),
            state: AtomicU8::new(0),
        }
    }

    pub(super) fn of(bin: Bin) -> Self {
        let (ruler, header) = (bin.shape().ruler, header::for_class(bin.shape().class));
        Self { ruler, header, ..Self::closed() }
    }

    /// Starts to load the block that the next pop will give.
    #[inline(always)]
    pub fn prefetch(&self) {
        Address(self.newest.get()).prefetch();
    }

    #[inline(always)]
    pub fn lane(&self) -> Lane {
        self.lane.get()
    }

    pub(super) fn set_lane(&self, lane: Lane) {
        self.lane.set(lane);
        self.hot_last.set(if lane == Lane::FullHeader { self.last.load(Relaxed) } else { 0 });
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

    /// From another thread, this may be any number up to the depth while the stack is resized. It
    /// includes what a visitor has cut off.
    pub(super) fn len(&self) -> usize {
        self.depth().min(self.top(Relaxed).saturating_sub(self.bottom()) / Self::STEP)
    }

    #[inline(always)]
    fn vacancy_up_to(&self, last: &Cell<u16>) -> Option<Vacancy<'_>> {
        let at = self.at.load(Relaxed) as usize;
        ((at as u16) < last.get()).then_some(Vacancy { stack: self, top: at + Self::STEP })
    }

    #[inline(always)]
    pub fn vacancy(&self) -> Option<Vacancy<'_>> {
        self.vacancy_up_to(&self.last.load(Relaxed).into())
    }

    /// A vacancy, if the lane is `FullHeader`.
    #[inline(always)]
    pub fn hot_vacancy(&self) -> Option<Vacancy<'_>> {
        self.vacancy_up_to(&self.hot_last)
    }

    /// Takes what lies under a seal, and passes it to `flush` in pieces.
    ///
    /// # Safety
    /// As for `Column::cut`, and this thread has the cache's claim.
    pub(super) unsafe fn collect(&self, mut flush: impl FnMut(&mut [Address])) {
        // SAFETY: the caller's promise. The owner stops at the null above the positions.
        unsafe {
            let Some((newest, others)) = self.cut() else { return };
            let others = core::slice::from_raw_parts_mut(
                others.start as *mut Address,
                others.len() / Self::STEP,
            );
            others.iter_mut().for_each(|block| block.0 &= !SEAL);
            flush(others);
            flush(&mut [Address(newest)]);
        }
    }
}

/// A stack as its owner sees it while it has the cache's claim: with no seal and no visitor.
#[derive(Clone, Copy)]
pub(super) struct Open<'a>(pub &'a Stack);

impl Open<'_> {
    /// Lets `work` have the lowest `count` entries.
    fn with_entries<T>(self, count: usize, work: impl FnOnce(&mut [Address]) -> T) -> T {
        assert!(count <= self.0.depth());
        // SAFETY: the array has that many entries, of mapped memory, and only this thread uses it.
        work(unsafe { core::slice::from_raw_parts_mut(self.0.bottom() as *mut Address, count) })
    }

    /// Whether the newest blocks are spread over several units, or too few to tell.
    pub fn is_scattered(self) -> bool {
        const SAMPLE: usize = 7;
        self.with_entries(self.0.len(), |blocks| {
            let jumps = |newest: &[Address; SAMPLE]| {
                newest.windows(2).filter(|pair| pair[0].0 / UNIT != pair[1].0 / UNIT).count()
            };
            blocks.last_chunk().is_none_or(|newest| jumps(newest) > 1)
        })
    }

    /// Lets `fill` put up to `count` blocks in the empty stack; it returns how many.
    pub fn refill(self, count: usize, fill: impl FnOnce(&mut [Address]) -> usize) {
        self.0.set_len(self.with_entries(count, fill).min(count));
    }

    /// Removes all blocks but `keep`, and passes them to `flush`. They are out of the stack by then,
    /// in case it finds a fault and a crash handler allocates.
    pub fn shed(self, keep: Keep, flush: impl FnOnce(&mut [Address])) {
        let (len, Keep::Newest(count) | Keep::Oldest(count)) = (self.0.len(), keep);
        if len > count {
            self.with_entries(len, |blocks| {
                if let Keep::Newest(_) = keep {
                    (0..count).for_each(|index| blocks.swap(index, index + len - count));
                }
                self.0.set_len(count);
                flush(&mut blocks[count..]);
            });
        }
    }

    /// Makes the stack look full after `room` more blocks, for which it has the depth.
    fn set_room(self, room: usize) {
        let last = self.0.at.load(Relaxed).wrapping_add(room) as u16;
        self.0.last.store(if self.0.order() == 0 { 0 } else { last }, Relaxed);
        self.0.set_lane(self.0.lane());
    }

    /// Makes the stack look full after at most `room` more blocks.
    pub fn narrow(self, room: usize) {
        self.set_room(room.min(self.0.depth() - self.0.len()));
    }

    /// Changes to an order that holds the present blocks. Fails if there is no memory.
    pub fn set_order(self, order: u32, pool: &'static Pool) -> Option<()> {
        let (Self(stack), bytes) = (self, |order: u32| Stack::STEP << order);
        let (old, len, old_order) =
            ((stack.bottom() as *mut Address).wrapping_sub(1), stack.len(), stack.order());
        assert!(len <= depth_of(order));
        let mut new = old;
        if order == 0 || old_order == 0 || chunk_size(bytes(order)) != chunk_size(bytes(old_order))
        {
            new = NO_BLOCKS.as_ptr().cast_mut().cast();
            // SAFETY: both arrays have room for the null and the blocks, and those of an order
            // above 0 belong to the pool.
            unsafe {
                if order > 0 {
                    new = pool.take(bytes(order))?.as_ptr().cast();
                    new.copy_from_nonoverlapping(old, 1 + len);
                }
                if old_order > 0 {
                    pool::give(NonNull::new_unchecked(old).cast(), bytes(old_order));
                }
            }
        }
        stack.at.store(new.wrapping_add(len), Relaxed);
        stack.state.store((16 * stack.overflows() + order) as u8, Relaxed);
        self.set_room(depth_of(order) - len);
        Some(())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Keep {
    Newest(usize),
    Oldest(usize),
}
