//! The page heap proper: hands out runs and huge blocks, says what an address is, and keeps the
//! dirty memory within its bound. It knows no lock, and reaches the kernel only through `Os`.

use super::huge::{self, Mappings, Span};
use super::retention::{Retention, allowance};
use super::runs::{Reach, Run, Runs};
use super::segment::{SEGMENT, Unit};
use super::window::Window;
use crate::config::bins::{Bin, UNIT};
use crate::config::snapshot::Purge;
use crate::os::memory::{MIB, Os, page_size};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// The most that a large block's size or alignment can be.
pub const LARGE_MAX: usize = SEGMENT / 2;
/// Below this, a half-used huge page would be too big a share of the heap.
const HUGE_PAGES_FROM: usize = MIB;
/// From here, a growing block gets a mapping of its own, so that it is never copied again.
const REMAP_FROM: usize = 8 * MIB;
/// A zeroed block this big is taken for a sparse table, where a huge page for each write is waste.
const SPARSE_FROM: usize = 256 * MIB;
/// The clock is a system call, so it is read once in this many operations.
const CLOCK_INTERVAL: u32 = 16;

#[derive(Clone, Copy)]
pub struct Policy {
    pub purge: Purge,
    pub huge_pages: bool,
    /// The bytes in blocks, as opposed to the bytes in the runs that hold them.
    pub issued: usize,
}

/// What is known about the use of a new block.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Purpose {
    Any,
    Zeroed,
    /// It replaces one that `realloc` could not grow in place.
    Growing,
}

/// What an address is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// Somewhere in a slab of this bin, or in the first unit of a large block.
    Marked(Bin),
    /// The start of a huge block of this length.
    Huge(usize),
    Interior,
    Freed,
    Unknown,
}

/// A new large or huge block.
pub struct Big {
    pub start: usize,
    pub len: usize,
    /// The addresses outside this range hold zeros.
    pub written: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct Footprint {
    /// Bytes in large and huge blocks.
    pub big: usize,
    /// The number of huge blocks, and their bytes.
    pub huge: (usize, usize),
    pub dirty: usize,
    pub resident: usize,
    pub mapped: usize,
}

pub struct PageHeap<O> {
    os: O,
    window: &'static Window,
    policy: fn() -> Policy,
    runs: Runs,
    mappings: Mappings,
    retention: Retention,
    /// Bytes in slabs, and in large and huge blocks.
    slabs: usize,
    big: usize,
    peak: usize,
    /// When a purge falls short, the next waits until this much is dirty.
    retry_at: usize,
    /// The kernel refused the last purge, as it does for locked memory.
    refused: bool,
    operations: u32,
}

impl<O: Os> PageHeap<O> {
    pub const fn new(os: O, window: &'static Window, policy: fn() -> Policy) -> Self {
        Self {
            os,
            window,
            policy,
            runs: Runs::new(),
            mappings: Mappings::new(),
            retention: Retention::new(),
            slabs: 0,
            big: 0,
            peak: 0,
            retry_at: 0,
            refused: false,
            operations: 0,
        }
    }

    fn in_use(&self) -> usize {
        self.slabs + self.big
    }

    fn dirty(&self) -> usize {
        self.runs.dirty + self.mappings.dirty
    }

    pub fn footprint(&self) -> Footprint {
        let table = self.window.table_bytes();
        Footprint {
            big: self.big,
            huge: self.mappings.census(),
            dirty: self.dirty(),
            resident: self.in_use() + self.dirty() + self.runs.metadata_bytes() + table,
            mapped: self.runs.mapped + self.mappings.mapped + table,
        }
    }

    pub fn locate(&self, address: usize) -> Place {
        if let Some(len) = self.mappings.length(address) {
            return Place::Huge(len);
        }
        match self.runs.unit_at(address) {
            Some((_, true)) => Place::Freed,
            Some((unit, _)) if unit.bin() != Bin::NONE => Place::Marked(unit.bin()),
            Some(_) => Place::Interior,
            None if self.mappings.is_inside_block(address) => Place::Interior,
            None if self.mappings.was_freed(address) => Place::Freed,
            None => Place::Unknown,
        }
    }

    /// The run for a slab of `bin`. Unless it is `published`, the fast paths do not see it.
    /// It is `dense` if the bin has filled a slab already; a first slab often stays almost empty.
    pub fn take_slab(&mut self, bin: Bin, published: bool, dense: bool) -> Option<Run> {
        let (units, huge_pages) = (bin.shape().units as usize, dense && self.wants_huge_pages(0));
        let run = self.runs.take(&mut self.os, self.window, units, 1, huge_pages)?;
        for depth in 0..units {
            let unit = run.unit.offset(depth as isize);
            unit.descriptor().depth.store(depth as u8, Relaxed);
            self.mark(unit, bin, published);
        }
        self.slabs += units * UNIT;
        self.after_taking(run.fresh, false);
        Some(run)
    }

    pub fn give_slab(&mut self, first: Unit) {
        let (units, tiny) = (first.bin().shape().units as usize, first.bin().is_tiny());
        (0..units).for_each(|depth| self.mark(first.offset(depth as isize), Bin::NONE, true));
        self.runs.give(first, units, tiny);
        self.slabs -= units * UNIT;
        self.after_giving();
    }

    /// A large or huge block.
    pub fn take_big(&mut self, size: usize, align: usize, purpose: Purpose) -> Option<Big> {
        let is_huge =
            size.max(align) > LARGE_MAX || purpose == Purpose::Growing && size >= REMAP_FROM;
        let sparse = purpose == Purpose::Zeroed && size >= SPARSE_FROM;
        let huge_pages = self.wants_huge_pages(size) && !sparse;
        let (big, fresh) = if is_huge {
            let len = huge::length_for(size);
            let (start, reused) = self.mappings.take(&mut self.os, len, align, huge_pages)?;
            (
                Big { start, len, written: start..start + reused },
                if sparse { 0 } else { len - reused },
            )
        } else {
            let units = size.max(1).div_ceil(UNIT);
            let run = self.runs.take(
                &mut self.os,
                self.window,
                units,
                align.div_ceil(UNIT),
                huge_pages,
            )?;
            run.unit.descriptor().units.store(units as u16, Relaxed);
            self.mark(run.unit, Bin::LARGE, true);
            (Big { start: run.unit.start(), len: units * UNIT, written: run.written }, run.fresh)
        };
        self.big += big.len;
        self.after_taking(fresh, is_huge);
        Some(big)
    }

    /// Frees the large or huge block of `len` bytes at `start`.
    pub fn give_big(&mut self, start: usize, len: usize) {
        match self.unit_in_use(start) {
            Some(unit) => {
                self.mark(unit, Bin::NONE, true);
                self.runs.give(unit, len / UNIT, false);
            }
            None => self.mappings.free(&mut self.os, Span { start, len }),
        }
        self.big -= len;
        self.after_giving();
    }

    /// Resizes a large or huge block without copying. Returns its new start and length.
    pub fn resize_big(
        &mut self,
        start: usize,
        len: usize,
        size: usize,
        align: usize,
    ) -> Option<(usize, usize)> {
        let large = self.unit_in_use(start);
        let (start, new_len, fresh) = match large {
            Some(unit) if size <= LARGE_MAX => {
                let (units, new_units) = (len / UNIT, size.div_ceil(UNIT));
                let mut fresh = 0;
                if new_units > units {
                    let huge_pages = self.wants_huge_pages(size - len);
                    fresh = self
                        .runs
                        .extend(&mut self.os, unit, units, new_units - units, huge_pages)?
                        .fresh;
                } else {
                    self.runs.give(unit.offset(new_units as isize), units - new_units, false);
                }
                unit.descriptor().units.store(new_units as u16, Relaxed);
                (start, new_units * UNIT, fresh)
            }
            // `mremap` keeps no alignment beyond a page.
            None if size <= len || align <= page_size() => {
                let (new_len, mapped) = (huge::length_for(size), self.mappings.mapped);
                let start = self.mappings.resize(&mut self.os, Span { start, len }, new_len)?;
                (start, new_len, self.mappings.mapped.saturating_sub(mapped))
            }
            _ => return None,
        };
        self.big = self.big - len + new_len;
        if new_len > len {
            self.after_taking(fresh, large.is_none());
        } else {
            self.after_giving();
        }
        Some((start, new_len))
    }

    /// Purges the whole pages in `range`, which is inside a run or starts a huge block. Returns
    /// their bytes.
    ///
    /// # Safety
    /// Nobody needs the range's contents, and nobody starts to while this runs.
    pub unsafe fn purge_in_use(&mut self, range: Range<usize>) -> usize {
        let page = page_size();
        let (start, end) = (range.start.next_multiple_of(page), range.end & !(page - 1));
        if start >= end {
            return 0;
        }
        if self.unit_in_use(start).is_some() {
            self.runs.before_partial_purge(&mut self.os, start..end);
        } else {
            self.os.advise_huge(start, self.mappings.length(start).unwrap_or(end - start), false);
        }
        // SAFETY: the caller's promise.
        if unsafe { self.os.purge(start, end - start) } { end - start } else { 0 }
    }

    /// Returns all dirty memory, and how many bytes that was.
    pub fn trim(&mut self) -> usize {
        self.retention = Retention::new();
        self.retry_at = 0;
        self.purge_to(0, Reach::Everything)
    }

    /// Unmaps all free memory, for when the kernel refuses more.
    pub fn unmap_free(&mut self) {
        self.mappings.purge(&mut self.os, usize::MAX);
        self.runs.unmap_free(&mut self.os);
    }

    /// Lets the bound decay with time.
    pub fn tick(&mut self) {
        if !self.retention.is_settled() {
            let dirty = self.dirty();
            self.retention.decay(self.os.seconds(), dirty);
            self.enforce_bound();
        }
    }

    /// The unit at `start` if it is part of a slab or a large block, and so not of a huge one.
    fn unit_in_use(&self, start: usize) -> Option<Unit> {
        self.runs.unit_at(start).filter(|&(_, free)| !free).map(|(unit, _)| unit)
    }

    fn mark(&self, unit: Unit, bin: Bin, published: bool) {
        unit.set_bin(bin);
        if published {
            self.window.publish(unit, bin);
        }
    }

    /// Whether the heap, with `more` bytes of blocks, is big enough for huge pages.
    fn wants_huge_pages(&self, more: usize) -> bool {
        let Policy { huge_pages, issued, .. } = (self.policy)();
        huge_pages && issued + more >= HUGE_PAGES_FROM
    }

    fn after_taking(&mut self, fresh: usize, is_huge: bool) {
        self.peak = self.peak.max(self.in_use());
        self.retention.note_faulted(fresh);
        if fresh > 0 && (self.policy)().purge != Purge::Never {
            // Runs and mappings cannot reuse each other's memory, so what the one keeps must not
            // push the other to a new peak.
            let excess = (self.in_use() + self.dirty()).saturating_sub(self.peak + self.peak / 8);
            if is_huge {
                self.runs.purge(&mut self.os, excess, Reach::SpareHugePages);
            } else {
                self.mappings.purge(&mut self.os, excess);
            }
        }
        self.count_operation();
    }

    fn after_giving(&mut self) {
        self.count_operation();
        self.enforce_bound();
    }

    fn count_operation(&mut self) {
        self.retention.note_dirty(self.dirty());
        self.operations = self.operations.wrapping_add(1);
        if self.operations.is_multiple_of(CLOCK_INTERVAL) {
            self.tick();
        }
    }

    fn enforce_bound(&mut self) {
        let purge = (self.policy)().purge;
        let (bound, slack) = (self.retention.bound(purge, self.in_use()), allowance(purge));
        if self.dirty() <= bound {
            self.retry_at = 0;
            return;
        }
        // Splitting huge pages slows the blocks that live in them, so it waits for a larger excess.
        let hard_bound = bound + slack + self.in_use() / 2;
        if self.dirty() < self.retry_at && (self.refused || self.dirty() < hard_bound) {
            return;
        }
        // Going a little under the bound makes one system call serve many frees.
        let mut purged = self.purge_to(bound - slack / 4, Reach::SpareHugePages);
        if self.dirty() >= hard_bound {
            purged += self.purge_to(hard_bound - slack / 2, Reach::Everything);
        }
        self.retry_at = self.dirty() + slack / 4;
        self.refused = self.dirty() >= hard_bound;
        self.retention.note_returned(purged, || self.os.seconds());
    }

    fn purge_to(&mut self, target: usize, reach: Reach) -> usize {
        let excess = self.dirty().saturating_sub(target);
        let purged = self.mappings.purge(&mut self.os, excess);
        purged + self.runs.purge(&mut self.os, excess.saturating_sub(purged), reach)
    }
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod verify;
