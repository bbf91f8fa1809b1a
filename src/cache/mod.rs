//! The thread cache: a stack of free blocks for each bin, used with no lock and no atomic.

mod budget;
mod claim;
mod countdown;
mod depth;
mod meter;
mod registry;
mod seal;
pub mod stack;
pub mod visit;
pub mod watch;

use crate::config::bins::{BINS, Bin, MID_MAX, TINY_MAX};
use crate::config::snapshot::{HeaderMode, HeaderPath, Snapshot};
use crate::os::{address::Address, tls};
use crate::slabs::block::FreeBlock;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst, compiler_fence};
use core::{cell::Cell, hint::assert_unchecked, mem::offset_of, ptr};
use countdown::Countdown;
use seal::Column;
use stack::{Lane, Stack};

pub use claim::Books;
pub use meter::{Meter, Sampler};
pub use registry::{Caches, Thread};

/// Where `malloc` goes with a size that is under no limit.
#[derive(Clone, Copy, PartialEq)]
pub enum Arm {
    /// The cold path, which consults the snapshot.
    General,
    Unified,
    /// The short paths, but they count the bytes.
    Metered,
}

/// What can be switched on while the process runs. A thread follows at its next tick.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Modes {
    pub samples: bool,
    /// Every call's bytes are counted, and every call looks for the profiler's signal.
    pub meters: bool,
    pub perturbs: bool,
}

/// What the fast paths use. The switches are folded into these fields, so that the default paths
/// never test one.
#[repr(C)]
pub struct Cache {
    stacks: [Stack; BINS],
    pub countdown: Countdown,
    /// The path of the OFF mode serves sizes below this: all tiny ones, or none.
    pub bare_limit: Cell<u32>,
    /// How many sizes above the tiny ones go straight to a stack: all mid ones, or none.
    pub mid_span: Cell<u32>,
    /// The header mode, if tiny sizes take the metered arm too.
    pub metered_mode: Cell<Option<HeaderMode>>,
    pub arm: Cell<Arm>,
    modes: Cell<Modes>,
    /// The thread is using a private heap without a lock, and has been asked to let go of one.
    pub is_in_front: AtomicBool,
    pub has_revoked_front: AtomicBool,
    pub meter: Meter,
    pub sampler: Sampler,
    /// The rest. `BLANK` has none: it is always empty and always full.
    books: Option<&'static Books>,
}

const _: () = assert!(size_of::<Cache>() <= 4096, "a thread's cache is one page");

// SAFETY: only the owning thread, or whoever has taken the cache over once that thread is gone, uses
// the cells. Other threads use the stacks' atomics and the books.
unsafe impl Sync for Cache {}

/// A thread's cache before its first slow path and after its destructors, so that no fast path asks
/// "is it set up?".
pub static BLANK: Cache = Cache::blank();

tls::define_word!(BLANK);

impl Cache {
    const fn blank() -> Self {
        Self {
            stacks: [const { Stack::closed() }; BINS],
            countdown: Countdown::new(),
            bare_limit: Cell::new(0),
            mid_span: Cell::new(0),
            arm: Cell::new(Arm::General),
            is_in_front: AtomicBool::new(false),
            has_revoked_front: AtomicBool::new(false),
            metered_mode: Cell::new(None),
            modes: Cell::new(Modes { samples: false, meters: false, perturbs: false }),
            meter: Meter::new(),
            sampler: Sampler::new(),
            books: None,
        }
    }

    /// Brings the limits and lanes in line with `modes`.
    #[inline]
    pub fn follow(&self, snapshot: &Snapshot, modes: Modes) {
        if self.is_attached() && self.modes.get() != modes {
            self.configure(snapshot, modes);
        }
    }

    #[cold]
    fn configure(&self, snapshot: &Snapshot, modes: Modes) {
        let (mut hot, mut bare, mut metered, mut arm) = (false, 0, None, Arm::General);
        let (path, full) = (snapshot.header_path(), snapshot.header == HeaderMode::Full);
        let is_cold = snapshot.counts() || modes.perturbs;
        match (path, modes.meters) {
            _ if is_cold => {}
            (HeaderPath::Hot, false) if full => hot = true,
            (HeaderPath::Hot, false) => bare = TINY_MAX as u32 + 1,
            (HeaderPath::Hot, true) => metered = Some(snapshot.header),
            (HeaderPath::Unified, false) => arm = Arm::Unified,
            _ => {}
        }
        if path == HeaderPath::Hot && !is_cold && (modes.samples || modes.meters) {
            arm = Arm::Metered;
        }
        self.metered_mode.set(metered);
        self.countdown.set_hot(hot);
        self.bare_limit.set(bare);
        let is_plain = modes == Modes::default() && !snapshot.guards_all();
        self.mid_span.set(if is_plain { (MID_MAX - TINY_MAX) as u32 } else { 0 });
        self.arm.set(arm);
        self.modes.set(modes);
        self.stack(Bin::LARGE).set_lane(Lane::Indirect);
        for bin in Bin::all() {
            self.stack(bin).set_lane(match Lane::of(bin, snapshot) {
                _ if modes.perturbs => Lane::Cold,
                _ if snapshot.counts() && bin.is_tiny() => Lane::Counted,
                lane => lane,
            });
        }
    }

    /// This thread's cache, which may be the blank one.
    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: the word always holds a cache, which lives until the thread replaces it.
        unsafe { &*(tls::get() as *const Self) }
    }

    #[inline(always)]
    pub fn is_attached(&self) -> bool {
        self.books.is_some()
    }

    /// The part that only slow paths use, unless the cache is the blank one.
    #[inline(always)]
    pub fn books(&self) -> Option<&Books> {
        self.books
    }

    #[inline(always)]
    pub fn stack(&self, bin: Bin) -> &Stack {
        &self.stacks[bin.index()]
    }

    /// The bin for `size`, if that takes the short path of the OFF mode.
    #[inline(always)]
    pub fn bare_bin(&self, size: usize) -> Option<Bin> {
        (size < self.bare_limit.get() as usize).then(|| {
            // SAFETY: the limit is at most that of the tier, here and below.
            unsafe { assert_unchecked(size <= TINY_MAX) };
            Bin::bare(size)
        })
    }

    /// The bin for `size`, if that takes the short path of mid blocks.
    #[inline(always)]
    pub fn mid_bin(&self, size: usize) -> Option<Bin> {
        (size.wrapping_sub(TINY_MAX + 1) < self.mid_span.get() as usize).then(|| {
            // SAFETY: as above.
            unsafe { assert_unchecked(size > TINY_MAX && size <= MID_MAX) };
            Bin::mid(size)
        })
    }

    /// The stack of `Bin::tiny(size)`, an instruction sooner.
    #[inline(always)]
    pub fn tiny_stack(&self, size: usize) -> &Stack {
        // SAFETY: that is the bin's index times the size of a stack.
        unsafe {
            &*self.stacks.as_ptr().byte_add(Bin::tiny_fourfold(size) * (size_of::<Stack>() / 4))
        }
    }

    /// The pop of `malloc`'s hot path, which gives nothing if that is off or the tick is due. If it
    /// gives nothing for a cache that is hot, the caller undoes the step.
    ///
    /// # Safety
    /// The cache is this thread's, and `stack` is this cache's.
    #[inline(always)]
    pub unsafe fn pop_hot(&self, stack: &Stack) -> Option<Address> {
        // SAFETY: the hot path's counter comes first. The blank cache's never lets a pop by.
        let is_open = unsafe {
            countdown::step::<{ offset_of!(Self, countdown) }>(ptr::from_ref(self).cast())
        };
        is_open.then(|| stack.pop_word().map(Address))?
    }

    /// # Safety
    /// The cache is this thread's own, and not the blank one. A limit above zero shows that.
    #[inline(always)]
    pub unsafe fn pop(&self, bin: Bin) -> Option<FreeBlock> {
        // SAFETY: a stack holds free blocks of its bin.
        Some(unsafe { FreeBlock::new(bin, Address(self.stack(bin).pop_word()?)) })
    }

    /// The pop of the other short paths, which gives nothing if the tick is due.
    ///
    /// # Safety
    /// As for `pop`, and `stack` is this cache's.
    #[inline(always)]
    pub unsafe fn pop_counted(&self, stack: &Stack) -> Option<Address> {
        // SAFETY: the caller's promise.
        unsafe { self.counted(|| stack.pop_word().map(Address)) }
    }

    /// Counts an allocation that `pop` serves, and gives nothing if the tick is due.
    ///
    /// # Safety
    /// As for `pop`.
    #[inline(always)]
    pub unsafe fn counted(&self, pop: impl FnOnce() -> Option<Address>) -> Option<Address> {
        if self.countdown.step()
            && let Some(block) = pop()
        {
            return Some(block);
        }
        // The general path will count the call. The fence keeps this out of the path above.
        compiler_fence(SeqCst);
        self.countdown.update(|calls| calls.wrapping_add(1));
        None
    }

    /// Gives the block back if its stack is full.
    #[inline(always)]
    pub fn push(&self, block: FreeBlock) -> Result<(), FreeBlock> {
        let Some(vacancy) = self.stack(block.bin()).vacancy() else { return Err(block) };
        // SAFETY: the block is free, and of that bin.
        unsafe { vacancy.fill(block.into_address(), || ()) };
        Ok(())
    }
}
