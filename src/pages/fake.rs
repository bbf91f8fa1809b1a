//! A kernel and a clock for tests.
//!
//! Mappings are real, since metadata lives in them. What is resident, written or huge is only
//! modelled, a unit at a time, so tests can use gigabytes without touching them.

use super::heap::{PageHeap, Policy};
use super::runs::EXTENT;
use super::window::Window;
use crate::config::bins::UNIT;
use crate::config::snapshot::Purge;
use crate::os::memory::{Linux, Os};
use std::{boxed::Box, collections::BTreeMap, vec::Vec};

#[derive(Clone, Copy, Default)]
pub struct Page {
    pub resident: bool,
    pub written: bool,
    pub huge: bool,
}

#[derive(Default)]
pub struct FakeOs {
    /// By the address of each mapped unit.
    pages: BTreeMap<usize, Page>,
    pub seconds: u64,
    /// Bytes that `touch` has brought in.
    pub faulted: usize,
    /// Calls to `map`, `unmap`, `remap` and `purge`.
    pub calls: usize,
    /// The call with this number fails.
    pub failing_call: Option<usize>,
    pub ignores_hints: bool,
    /// As after `mlockall`, every purge fails.
    pub locked: bool,
}

fn units(start: usize, len: usize) -> impl Iterator<Item = usize> {
    (start..start + len).step_by(UNIT)
}

impl FakeOs {
    pub fn page(&self, address: usize) -> Option<Page> {
        self.pages.get(&(address & !(UNIT - 1))).copied()
    }

    pub fn resident(&self) -> usize {
        self.pages.values().filter(|page| page.resident).count() * UNIT
    }

    /// What happens when the program writes to the range.
    pub fn touch(&mut self, start: usize, len: usize) {
        for unit in units(start, len) {
            let extent = || units(unit & !(EXTENT - 1), EXTENT);
            let empty_and_huge =
                |unit| self.page(unit).is_some_and(|page| page.huge && !page.resident);
            let brought_in: Vec<_> =
                if extent().all(empty_and_huge) { extent().collect() } else { [unit].into() };
            for unit in brought_in {
                let page = self.pages.get_mut(&unit).expect("a mapped unit");
                self.faulted += if core::mem::replace(&mut page.resident, true) { 0 } else { UNIT };
            }
            self.pages.get_mut(&unit).unwrap().written = true;
        }
    }

    fn call(&mut self) -> Option<()> {
        self.calls += 1;
        (self.failing_call != Some(self.calls)).then_some(())
    }

    fn update(&mut self, start: usize, len: usize, change: impl Fn(&mut Page)) {
        units(start, len)
            .for_each(|unit| change(self.pages.get_mut(&unit).expect("a mapped unit")));
    }
}

impl Os for FakeOs {
    fn map(&mut self, hint: usize, len: usize) -> Option<usize> {
        self.call()?;
        let hinted = hint != 0 && !self.ignores_hints && Linux.map_at(hint, len).is_ok();
        let start = if hinted { hint } else { Linux.map_aligned(len, UNIT)? };
        self.pages.extend(units(start, len).map(|unit| (unit, Page::default())));
        Some(start)
    }

    /// Like a kernel with 64 KiB pages, so that every range is whole units.
    fn map_aligned(&mut self, len: usize, align: usize) -> Option<usize> {
        self.call()?;
        let start = Linux.map_aligned(len, align.max(UNIT))?;
        self.pages.extend(units(start, len).map(|unit| (unit, Page::default())));
        Some(start)
    }

    unsafe fn unmap(&mut self, start: usize, len: usize) -> bool {
        self.call().is_some() && {
            units(start, len).for_each(|unit| assert!(self.pages.remove(&unit).is_some()));
            // SAFETY: the caller's promise.
            unsafe { Linux.unmap(start, len) }
        }
    }

    unsafe fn remap(&mut self, start: usize, len: usize, new_len: usize) -> Option<usize> {
        self.call()?;
        let new = Linux.map_aligned(new_len, UNIT)?;
        let old: Vec<_> = units(start, len).map(|unit| self.pages.remove(&unit).unwrap()).collect();
        self.pages.extend(
            units(new, new_len).zip(old.into_iter().chain(core::iter::repeat(Page::default()))),
        );
        // SAFETY: the caller's promise. Only the model's contents matter.
        unsafe { Linux.unmap(start, len) };
        Some(new)
    }

    unsafe fn purge(&mut self, start: usize, len: usize) -> bool {
        let whole = start.next_multiple_of(UNIT)..(start + len) & !(UNIT - 1);
        let clear = |page: &mut Page| (page.resident, page.written) = (false, false);
        self.call()
            .filter(|()| !self.locked)
            .map(|()| self.update(whole.start, whole.len(), clear))
            .is_some()
    }

    fn advise_huge(&mut self, start: usize, len: usize, huge: bool) {
        self.update(start, len, |page| page.huge = huge);
    }

    fn collapse(&mut self, start: usize, len: usize) {
        self.update(start, len, |page| page.resident |= page.huge);
    }

    fn seconds(&mut self) -> u64 {
        self.seconds
    }
}

impl Drop for FakeOs {
    fn drop(&mut self) {
        let units: Vec<_> = self.pages.keys().copied().collect();
        for stretch in units.chunk_by(|unit, next| unit + UNIT == *next) {
            // SAFETY: the heap that used them goes with this.
            unsafe { Linux.unmap(stretch[0], stretch.len() * UNIT) };
        }
    }
}

/// The policy of a big, dense heap with default settings.
pub const DENSE: Policy =
    Policy { purge: Purge::Adaptive, huge_pages: true, issued: usize::MAX / 16 };

pub fn heap(os: FakeOs, policy: fn() -> Policy) -> PageHeap<FakeOs> {
    PageHeap::new(os, Box::leak(Box::new(Window::new())), policy)
}
