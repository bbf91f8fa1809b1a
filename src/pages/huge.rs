//! Huge blocks: one mapping each, resized by `mremap`. Freed ones stay mapped as spares while
//! the page heap may keep that much.

use super::runs::EXTENT;
use crate::meta::{array::Array, map::Map};
use crate::os::memory::{Os, page_size};

/// Few enough to search one by one.
const MAX_SPARES: usize = 16;
/// How many freed blocks are remembered, so that a second free is called a double free.
const REMEMBERED: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start: usize,
    pub len: usize,
}

impl Span {
    fn end(self) -> usize {
        self.start + self.len
    }

    fn contains(self, address: usize) -> bool {
        (self.start..self.end()).contains(&address)
    }
}

pub struct Mappings {
    /// Length by start.
    live: Map<usize>,
    spares: Array<Span>,
    freed: [usize; REMEMBERED],
    frees: usize,
    /// Bytes in spares.
    pub dirty: usize,
    pub mapped: usize,
}

/// Whole huge pages, which also makes a block that grows in small steps remap only now and then.
/// A small block with a vast alignment gets whole pages.
pub fn length_for(size: usize) -> usize {
    size.max(1).next_multiple_of(if size >= 4 * EXTENT { EXTENT } else { page_size() })
}

impl Mappings {
    pub const fn new() -> Self {
        Self {
            live: Map::new(),
            spares: Array::new(),
            freed: [0; REMEMBERED],
            frees: 0,
            dirty: 0,
            mapped: 0,
        }
    }

    /// How many huge blocks are live, and their bytes.
    pub fn census(&self) -> (usize, usize) {
        self.live.iter().fold((0, 0), |(count, bytes), (_, len)| (count + 1, bytes + len))
    }

    pub fn length(&self, start: usize) -> Option<usize> {
        self.live.get(start)
    }

    pub fn is_inside_block(&self, address: usize) -> bool {
        self.live.iter().any(|(start, len)| Span { start, len }.contains(address))
    }

    /// glibc may have mapped a remembered address since, but its blocks start 16 bytes into a
    /// mapping, so none is taken for one of these.
    pub fn was_freed(&self, address: usize) -> bool {
        self.freed.contains(&address) || self.spares.iter().any(|spare| spare.contains(address))
    }

    /// A new block, and how many bytes at its start come from a spare. The rest are zero.
    pub fn take(
        &mut self,
        os: &mut impl Os,
        len: usize,
        align: usize,
        huge: bool,
    ) -> Option<(usize, usize)> {
        self.live.reserve()?;
        let reused = if align <= page_size() { self.reuse(os, len) } else { None };
        let (start, reused) = reused.or_else(|| {
            let start = os.map_aligned(len, align)?;
            self.mapped += len;
            Some((start, 0))
        })?;
        os.advise_huge(start, len, huge);
        self.live.insert(start, len).map(|()| (start, reused))
    }

    /// A block made from the smallest spare that is long enough, or else from the longest.
    fn reuse(&mut self, os: &mut impl Os, len: usize) -> Option<(usize, usize)> {
        let distance = |spare: &Span| (spare.len < len, spare.len.abs_diff(len));
        let index = (0..self.spares.len()).min_by_key(|&index| distance(&self.spares[index]))?;
        let start = self.spares[index].start;
        let block = Span { start, len: self.cut_spare(index, len) };
        let start = self.stretch(os, block, len).or_else(|| {
            self.retire(os, block);
            None
        })?;
        Some((start, block.len))
    }

    pub fn resize(&mut self, os: &mut impl Os, block: Span, len: usize) -> Option<usize> {
        let mut start = block.start;
        if len <= block.len {
            self.retire(os, Span { start: start + len, len: block.len - len });
        } else {
            let next = self.spares.iter().position(|spare| spare.start == block.end());
            let absorbed = next.map_or(0, |index| self.cut_spare(index, len - block.len));
            start =
                self.stretch(os, Span { start, len: block.len + absorbed }, len).or_else(|| {
                    self.retire(os, Span { start: block.end(), len: absorbed });
                    None
                })?;
        }
        self.forget(block.start, start != block.start);
        self.live.insert(start, len).map(|()| start)
    }

    pub fn free(&mut self, os: &mut impl Os, block: Span) {
        self.forget(block.start, true);
        self.retire(os, block);
    }

    /// Unmaps about `bytes` of spares, and returns how many it did.
    pub fn purge(&mut self, os: &mut impl Os, bytes: usize) -> usize {
        let mut purged = 0;
        while purged < bytes
            && let Some(&spare) = self.spares.last()
        {
            self.cut_spare(self.spares.len() - 1, spare.len);
            self.unmap(os, spare);
            purged += spare.len;
        }
        purged
    }

    fn forget(&mut self, start: usize, freed: bool) {
        self.live.remove(start);
        if freed {
            self.freed[self.frees % REMEMBERED] = start;
            self.frees += 1;
        }
    }

    /// Grows `block` to `len`, unless it is that long already.
    fn stretch(&mut self, os: &mut impl Os, block: Span, len: usize) -> Option<usize> {
        if block.len == len {
            return Some(block.start);
        }
        // SAFETY: the range is ours. If it is several mappings, the kernel refuses.
        unsafe { os.remap(block.start, block.len, len) }.inspect(|_| self.mapped += len - block.len)
    }

    /// Takes up to `len` bytes off the front of a spare, and returns how many.
    fn cut_spare(&mut self, index: usize, len: usize) -> usize {
        let spare = &mut self.spares[index];
        let len = len.min(spare.len);
        *spare = Span { start: spare.start + len, len: spare.len - len };
        if spare.len == 0 {
            let last = self.spares.len() - 1;
            self.spares.swap(index, last);
            self.spares.truncate(last);
        }
        self.dirty -= len;
        len
    }

    /// Makes `span` a spare, merged with its neighbours.
    fn retire(&mut self, os: &mut impl Os, mut span: Span) {
        if span.len == 0 {
            return;
        }
        while let Some(index) = self
            .spares
            .iter()
            .position(|spare| spare.start == span.end() || spare.end() == span.start)
        {
            span.start = span.start.min(self.spares[index].start);
            span.len += self.cut_spare(index, usize::MAX);
        }
        if self.spares.len() < MAX_SPARES && self.spares.extend(&[span]).is_some() {
            self.dirty += span.len;
        } else {
            self.unmap(os, span);
        }
    }

    fn unmap(&mut self, os: &mut impl Os, span: Span) {
        // SAFETY: the range is ours and unused. At `vm.max_map_count` it cannot be unmapped, and
        // then only its addresses are lost.
        unsafe {
            if os.unmap(span.start, span.len) {
                self.mapped -= span.len;
            } else {
                os.purge(span.start, span.len);
            }
        }
    }

    /// Checks the books against the kernel. Returns the bytes in use.
    #[cfg(test)]
    pub fn verify(&self, os: &super::fake::FakeOs) -> usize {
        let live = self.live.iter().map(|(start, len)| Span { start, len });
        let mut spans: std::vec::Vec<_> = live.chain(self.spares.iter().copied()).collect();
        spans.sort_by_key(|span| span.start);
        assert!(spans.windows(2).all(|pair| pair[0].end() <= pair[1].start));
        assert!(
            spans.iter().all(|span| os.page(span.start).and(os.page(span.end() - 1)).is_some())
        );
        assert_eq!(self.spares.iter().map(|spare| spare.len).sum::<usize>(), self.dirty);
        self.census().1
    }
}
