//! A kernel and clocks for tests.
//!
//! Mappings are real, since metadata lives in them. What is resident, written, lazy or huge is only
//! modelled, so tests can use gigabytes without touching them. Every system call asserts that the
//! caller holds no lock that another thread would wait for.

use super::Host;
use super::policy::Rules;
use super::segment::EXTENT;
use super::window::Window;
use crate::config::snapshot::{HeaderMode, Purge, Snapshot, snapshot};
use crate::os::address::{Address, Size, Span};
use crate::os::clock::{Moment, ThreadClock};
use crate::os::lock::witness::HELD;
use crate::os::memory::{Advice, Kernel, Linux, Presence, page_size};
use core::cell::{Cell, RefCell};
use core::ops::Range;
use core::time::Duration;
use std::{boxed::Box, collections::BTreeMap, vec, vec::Vec};

pub const MAPPED: u8 = 1;
pub const RESIDENT: u8 = 2;
pub const WRITTEN: u8 = 4;
pub const LAZY: u8 = 8;
pub const HUGE: u8 = 16;
/// Only the zero page is there, because the page was read.
const READ: u8 = 32;

pub struct Fake {
    window: Window,
    pub snapshot: Snapshot,
    pub trim_threshold: Option<usize>,
    /// The flags of each page, by extent.
    pages: RefCell<BTreeMap<Address, Vec<u8>>>,
    pub time: Cell<Duration>,
    /// The threads that are on a CPU all the time. The others never are.
    pub running: RefCell<Vec<ThreadClock>>,
    pub resident: Cell<Size>,
    /// Bytes that `touch` has brought in.
    pub faulted: Cell<Size>,
    /// Calls that can fail, and the number of the one that does.
    pub calls: Cell<usize>,
    pub failing_call: Cell<Option<usize>>,
    pub ignores_hints: bool,
    /// As after `mlockall`, every purge fails.
    pub locked: Cell<bool>,
}

impl Default for Fake {
    /// Default settings, on a system that gives huge pages on request.
    fn default() -> Self {
        let (soft_limit, hard_limit) = (usize::MAX, usize::MAX);
        let (huge_pages, huge_unasked, cpus) = (true, false, 4);
        let (purge, header, guard) = (Purge::Adaptive, HeaderMode::Full, false);
        Self {
            window: Window::new(),
            snapshot: Snapshot {
                soft_limit,
                hard_limit,
                huge_pages,
                huge_unasked,
                cpus,
                purge,
                header,
                guard,
                ..*snapshot()
            },
            trim_threshold: None,
            pages: RefCell::default(),
            time: Cell::new(Duration::from_secs(1000)),
            running: RefCell::default(),
            resident: Cell::default(),
            faulted: Cell::default(),
            calls: Cell::new(0),
            failing_call: Cell::new(None),
            ignores_hints: false,
            locked: Cell::new(false),
        }
    }
}

impl Fake {
    pub fn with(change: impl FnOnce(&mut Self)) -> Self {
        let mut fake = Self::default();
        change(&mut fake);
        fake
    }

    /// Builds a value that is too big for a test's stack around this kernel.
    pub fn boxed<T>(self, build: fn(Self) -> T) -> Box<T> {
        let fake = Box::into_raw(Box::new(self)) as usize;
        let work = move || {
            // SAFETY: each box passes whole from one thread to the other.
            Box::into_raw(Box::new(build(*unsafe { Box::from_raw(fake as *mut Self) }))) as usize
        };
        let built = std::thread::scope(|scope| {
            std::thread::Builder::new()
                .stack_size(64 << 20)
                .spawn_scoped(scope, work)
                .unwrap()
                .join()
        });
        // SAFETY: as above.
        unsafe { Box::from_raw(built.unwrap() as *mut T) }
    }

    pub fn pass(&self, time: Duration) {
        self.time.update(|now| now + time);
    }

    /// Visits the flags of the pages that `range` overlaps, an extent at a time.
    fn visit(&self, range: Range<Address>, mut visit: impl FnMut(&mut [u8])) {
        let (page, mut pages, mut start) = (page_size(), self.pages.borrow_mut(), range.start);
        while start < range.end {
            let base = start.round_down(EXTENT);
            let end = range.end.min(base + EXTENT);
            let flags = pages.entry(base).or_insert_with(|| vec![0; EXTENT.0 / page]);
            visit(&mut flags[(start - base).0 / page..(end - base).0.div_ceil(page)]);
            start = end;
        }
    }

    /// The bytes in pages of `range` that have all of `flags`.
    pub fn count(&self, range: Range<Address>, flags: u8) -> Size {
        let mut count = 0;
        self.visit(range, |pages| count += pages.iter().filter(|&&it| it & flags == flags).count());
        Size(count * page_size())
    }

    /// The resident bytes that the kernel cannot take.
    pub fn firm(&self) -> Size {
        let pages = self.pages.borrow();
        Size(
            pages.values().flatten().filter(|&&it| it & (RESIDENT | LAZY) == RESIDENT).count()
                * page_size(),
        )
    }

    fn update(&self, range: Range<Address>, change: impl Fn(u8) -> u8) {
        let before = self.count(range.clone(), RESIDENT);
        self.visit(range.clone(), |pages| pages.iter_mut().for_each(|it| *it = change(*it)));
        self.resident.set(self.resident.get() + self.count(range, RESIDENT) - before);
    }

    fn assert_mapped(&self, range: &Range<Address>) {
        self.visit(range.clone(), |pages| {
            assert!(pages.iter().all(|it| it & MAPPED != 0), "{range:x?}")
        });
    }

    /// What happens when the program writes to the range.
    pub fn touch(&self, range: Range<Address>) {
        self.assert_mapped(&range);
        let before = self.resident.get();
        for base in (range.start.round_down(EXTENT).0..range.end.0).step_by(EXTENT.0).map(Address) {
            let mut is_huge = false;
            self.visit(base..base + EXTENT, |pages| {
                is_huge = pages.iter().all(|&it| it == MAPPED | HUGE)
            });
            if is_huge {
                self.update(base..base + EXTENT, |it| it | RESIDENT);
            }
        }
        self.update(range, |it| it & !LAZY | RESIDENT | WRITTEN);
        let faulted = self.resident.get() - before;
        self.faulted.update(|all| all + faulted);
        self.pass(Duration::from_micros(faulted.0 as u64 * 200 / (1 << 20)));
    }

    /// What happens when the program reads the range.
    pub fn read(&self, range: Range<Address>) {
        self.update(range, |it| it | READ);
    }

    /// A system call that frees the pages of `range`, at the speed of small ones.
    fn enter(&self, range: Range<Address>) {
        assert_eq!(HELD.get(), 0, "a system call under a lock");
        self.pass(Duration::from_micros(2 + self.count(range, RESIDENT).0 as u64 * 80 / (1 << 20)));
    }

    fn call(&self, freed: Range<Address>) -> Option<()> {
        self.enter(freed);
        self.calls.update(|calls| calls + 1);
        (self.failing_call.get() != Some(self.calls.get())).then_some(())
    }

    fn move_flags(&self, from: Range<Address>, to: Range<Address>) {
        let mut flags = Vec::new();
        self.visit(from.clone(), |pages| flags.extend_from_slice(pages));
        assert!(flags.iter().all(|it| it & HUGE == flags[0] & HUGE), "mremap of mixed advice");
        self.update(from, |_| 0);
        let (advice, flags) = (flags[0] & (MAPPED | HUGE), RefCell::new(flags.into_iter()));
        self.update(to, |_| flags.borrow_mut().next().unwrap_or(advice));
    }
}

const NOTHING: Range<Address> = Address(0)..Address(0);

impl Kernel for Fake {
    fn map(&self, hint: Address, len: Size) -> Option<Span> {
        self.call(NOTHING)?;
        let span = Linux.map(if self.ignores_hints { Address(0) } else { hint }, len)?;
        self.update(span.range(), |_| MAPPED | if self.snapshot.huge_unasked { HUGE } else { 0 });
        Some(span)
    }

    fn unmap(&self, span: Span) -> Result<(), Span> {
        self.assert_mapped(&span.range());
        if self.call(span.range()).is_none() {
            return Err(span);
        }
        self.update(span.range(), |_| 0);
        Linux.unmap(span)
    }

    fn remap(&self, span: Span, len: Size) -> Result<Span, Span> {
        let Some(()) = self.call(NOTHING) else { return Err(span) };
        let from = span.range();
        Linux.remap(span, len).inspect(|to| self.move_flags(from, to.range()))
    }

    fn transplant(&self, from: Span, to: Span) -> Result<(), Span> {
        let Some(()) = self.call(NOTHING) else { return Err(from) };
        self.move_flags(from.range(), to.range());
        Linux.transplant(from, to)
    }

    fn purge(&self, span: &mut Span) -> bool {
        self.assert_mapped(&span.range());
        let is_done = !self.locked.get() & self.call(span.range()).is_some();
        if is_done {
            self.update(span.range(), |it| it & (MAPPED | HUGE));
        }
        is_done && Linux.purge(span)
    }

    fn offer(&self, span: &mut Span) {
        self.enter(span.range());
        self.update(span.range(), |it| it | if it & RESIDENT != 0 { LAZY } else { 0 });
    }

    fn advise(&self, range: Range<Address>, advice: Advice) {
        self.enter(NOTHING);
        self.assert_mapped(&range);
        assert!(self.snapshot.huge_pages || advice == Advice::Small);
        self.update(range, |it| match advice {
            Advice::Huge => it | HUGE,
            Advice::Small => it & !HUGE,
            Advice::Collapse => it | RESIDENT,
        });
    }

    fn inspect(&self, word: Address) -> Presence {
        self.enter(NOTHING);
        let has = |flag| self.count(word..word + Size(1), flag) > Size::ZERO;
        match () {
            () if !has(MAPPED) => Presence::Unmapped,
            () if has(WRITTEN) => Presence::Written,
            () if has(RESIDENT) || has(READ) => Presence::Present,
            () => Presence::Absent,
        }
    }

    fn is_present(&self, span: &Span, offset: Size) -> bool {
        self.inspect(span.start() + offset) != Presence::Absent
    }

    fn clear(&self, span: &mut Span) {
        self.touch(span.range());
        self.update(span.range(), |it| it & !WRITTEN);
    }

    fn now(&self) -> Moment {
        Moment(self.time.get().as_millis() as u32)
    }

    fn fine_time(&self) -> Duration {
        self.pass(Duration::from_nanos(30));
        self.time.get()
    }

    fn cpu_time(&self, thread: ThreadClock) -> Result<Duration, i32> {
        self.enter(NOTHING);
        Ok(if self.running.borrow().contains(&thread) { self.time.get() } else { Duration::ZERO })
    }

    fn nap(&self, time: Duration) {
        self.enter(NOTHING);
        self.pass(time);
    }
}

impl Host for Fake {
    fn window(&self) -> &Window {
        &self.window
    }

    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn rules(&self) -> Rules {
        Rules::of(&self.snapshot, self.trim_threshold)
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        for (&base, flags) in self.pages.get_mut().iter() {
            let mut start = base;
            for alike in flags.chunk_by(|one, next| one & MAPPED == next & MAPPED) {
                let end = start + Size(alike.len() * page_size());
                if alike[0] & MAPPED != 0 {
                    // SAFETY: the heap that used it goes with this.
                    let _ = Linux.unmap(unsafe { Span::claim(start..end) });
                }
                start = end;
            }
        }
    }
}
