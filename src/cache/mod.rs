//! The thread cache: a stack of free blocks for each bin, used with no lock and no atomic.

mod budget;
mod depth;
pub mod registry;
pub mod stack;

use crate::config::bins::{BINS, Bin, TINY_MAX};
use crate::config::snapshot::{HeaderMode, HeaderPath, Snapshot};
use crate::os::tls;
use crate::slabs;
use core::cell::Cell;
use depth::History;
use stack::Stack;

pub use depth::request_flush_everywhere;

/// Where `malloc` goes when the size is not under `hot_limit`.
#[derive(Clone, Copy, PartialEq)]
pub enum MallocArm {
    /// The cold path, which consults the snapshot.
    General,
    /// The default: the size is not tiny.
    Mid,
    /// The header is OFF.
    Bare,
    Unified,
    /// The default, but the heap profiler counts the bytes.
    Sampled,
}

/// Where `free` goes when the stack looks full to it.
#[derive(Clone, Copy, PartialEq)]
pub enum FreeArm {
    Split,
    Monolithic,
    /// `Split`, with the calls counted.
    Counted,
}

/// The heap profiler's part of a thread.
pub struct Sampler {
    /// Bytes to the next sample.
    pub countdown: Cell<usize>,
    /// The generator's state; 0 until the thread's first allocation.
    pub random: Cell<u32>,
    /// The profiler itself is allocating.
    pub busy: Cell<bool>,
}

/// The switches are folded into these fields, so that the default paths never test one.
#[repr(C)]
pub struct Cache {
    stacks: [Stack; BINS],
    /// `malloc`'s hot path serves sizes below this: all tiny ones by default, and otherwise none.
    pub hot_limit: usize,
    pub malloc_arm: MallocArm,
    pub free_arm: FreeArm,
    /// False for the two constant caches, which are always empty, always full and never written.
    attached: bool,
    shard: Cell<u8>,
    pub sampler: Sampler,
    history: History,
    entry: registry::Entry,
}

const _: () = assert!(size_of::<Cache>() <= 4096, "a thread's cache is one page");

// SAFETY: only the owning thread, or whoever holds the registry's lock once that thread is gone,
// uses the cells. Other threads read nothing but the stacks' atomic lengths and the `entry`,
// which belongs to the registry's lock.
unsafe impl Sync for Cache {}

/// Every thread's cache until its first slow path, so no fast path asks "is it set up?".
static UNBORN: Cache = Cache::blank();
/// Its cache after its destructors have run.
static RETIRED: Cache = Cache::blank();

tls::define_word!(UNBORN);

impl Cache {
    const fn blank() -> Self {
        Self {
            stacks: [const { Stack::closed() }; BINS],
            hot_limit: 0,
            malloc_arm: MallocArm::General,
            free_arm: FreeArm::Split,
            attached: false,
            shard: Cell::new(0),
            sampler: Sampler {
                countdown: Cell::new(0),
                random: Cell::new(0),
                busy: Cell::new(false),
            },
            history: History::new(),
            entry: registry::Entry::new(),
        }
    }

    /// Turns a blank cache into one that a thread can use.
    fn configure(&mut self, snapshot: &Snapshot) {
        self.attached = true;
        self.malloc_arm = match (snapshot.header_path(), snapshot.header, snapshot.samples()) {
            _ if snapshot.counts() => MallocArm::General,
            (HeaderPath::Hot, HeaderMode::Full, false) => MallocArm::Mid,
            (HeaderPath::Hot, HeaderMode::Full, true) => MallocArm::Sampled,
            (HeaderPath::Hot, _, false) => MallocArm::Bare,
            (HeaderPath::Unified, _, false) => MallocArm::Unified,
            _ => MallocArm::General,
        };
        self.hot_limit = if self.malloc_arm == MallocArm::Mid { TINY_MAX + 1 } else { 0 };
        self.free_arm = match (snapshot.hotcold, snapshot.counts()) {
            (false, _) => FreeArm::Monolithic,
            (true, false) => FreeArm::Split,
            (true, true) => FreeArm::Counted,
        };
        Bin::all().for_each(|bin| self.stacks[bin.index()].configure(bin, snapshot));
    }

    /// This thread's cache, which may be one of the constant ones.
    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: the word always holds a cache, which lives until the thread replaces it.
        unsafe { &*(tls::get() as *const Self) }
    }

    /// This thread's cache, after giving it one of its own if it should have one.
    #[inline]
    pub fn attach() -> &'static Self {
        if Self::is_unborn() && registry::is_worth_a_cache() {
            registry::attach();
        }
        Self::current()
    }

    fn is_unborn() -> bool {
        core::ptr::eq(Self::current(), &UNBORN)
    }

    pub fn is_attached(&self) -> bool {
        self.attached
    }

    pub fn shard(&self) -> usize {
        if self.attached { self.shard.get() as usize } else { slabs::any_open_shard() }
    }

    #[inline(always)]
    pub fn stack(&self, bin: Bin) -> &Stack {
        &self.stacks[bin.index()]
    }

    /// A free block of `bin`, unless there is no memory.
    #[inline]
    pub fn take(&self, bin: Bin) -> Option<usize> {
        self.stack(bin).pop().or_else(|| self.underflow(bin))
    }

    /// # Safety
    /// `block` is a block of `bin` that has just been freed.
    #[inline]
    pub unsafe fn give(&self, bin: Bin, block: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.stack(bin).vacancy() {
                Some(vacancy) => vacancy.fill(block),
                None => self.overflow(bin, block),
            }
        }
    }
}
