//! The thread cache: a stack of free blocks for each bin, used with no lock and no atomic.

mod budget;
mod depth;
pub mod registry;
pub mod stack;

use crate::config::bins::{BINS, Bin, MID_MAX, TINY_MAX};
use crate::config::snapshot::{HeaderMode, HeaderPath, Snapshot};
use crate::os::tls;
use crate::slabs;
use core::cell::Cell;
use depth::History;
use stack::Stack;

pub use depth::request_flush_everywhere;

/// Where `malloc` goes with a tiny size that is under neither limit.
#[derive(Clone, Copy, PartialEq)]
pub enum Arm {
    /// The cold path, which consults the snapshot.
    General,
    Unified,
    /// The hot path, but the heap profiler counts the bytes.
    Sampled,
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
    /// The same for the path of the OFF mode.
    pub bare_limit: u32,
    /// How many sizes above the tiny ones go straight to a stack: all mid ones, or none.
    pub mid_span: u32,
    pub arm: Arm,
    /// False for `BLANK`, which is always empty, always full and never written.
    attached: bool,
    shard: Cell<u8>,
    pub sampler: Sampler,
    history: History,
    entry: registry::Entry,
}

const _: () = assert!(size_of::<Cache>() <= 4096, "a thread's cache is one page");

// SAFETY: only the owning thread, or whoever holds the registry's lock once that thread is gone,
// uses the cells. Other threads read nothing but the stacks' atomics and the `entry`,
// which belongs to the registry's lock.
unsafe impl Sync for Cache {}

/// A thread's cache before its first slow path and after its destructors, so that no fast path asks
/// "is it set up?".
static BLANK: Cache = Cache::blank();

tls::define_word!(BLANK);

impl Cache {
    const fn blank() -> Self {
        Self {
            stacks: [const { Stack::closed() }; BINS],
            hot_limit: 0,
            bare_limit: 0,
            mid_span: 0,
            arm: Arm::General,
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
        let (path, full) = (snapshot.header_path(), snapshot.header == HeaderMode::Full);
        match (path, snapshot.samples()) {
            _ if snapshot.counts() => {}
            (HeaderPath::Hot, false) if full => self.hot_limit = TINY_MAX + 1,
            (HeaderPath::Hot, false) => self.bare_limit = TINY_MAX as u32 + 1,
            (HeaderPath::Hot, true) if full => self.arm = Arm::Sampled,
            (HeaderPath::Unified, false) => self.arm = Arm::Unified,
            _ => {}
        }
        self.mid_span = if snapshot.samples() { 0 } else { (MID_MAX - TINY_MAX) as u32 };
        Bin::all().for_each(|bin| self.stacks[bin.index()].configure(bin, snapshot));
    }

    /// This thread's cache, which may be the blank one.
    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: the word always holds a cache, which lives until the thread replaces it.
        unsafe { &*(tls::get() as *const Self) }
    }

    /// This thread's cache, after giving it one of its own if it should have one.
    #[inline]
    pub fn attach() -> &'static Self {
        if !Self::current().attached && registry::is_worth_a_cache() {
            registry::attach();
        }
        Self::current()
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
