//! A set of the units of one segment.

use super::segment::SEGMENT_UNITS;
use core::ops::Range;

const WORDS: usize = SEGMENT_UNITS / 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bits([u64; WORDS]);

/// Each word that `range` touches, with the mask of its bits.
fn masks(range: &Range<usize>) -> impl Iterator<Item = (usize, u64)> + use<> {
    let Range { start, end } = *range;
    let words = if start < end { start / 64..end.div_ceil(64) } else { 0..0 };
    words.map(move |word| {
        let below = start.saturating_sub(64 * word);
        let above = (64 * (word + 1)).saturating_sub(end);
        (word, (!0 << below) & (!0 >> above))
    })
}

// Inlined and unrolled at every use, these loops would be a fifth of the library.
impl Bits {
    pub const EMPTY: Self = Self([0; WORDS]);

    pub fn of(range: &Range<usize>) -> Self {
        let mut bits = Self::EMPTY;
        bits.insert(range);
        bits
    }

    #[inline(never)]
    pub fn insert(&mut self, range: &Range<usize>) {
        masks(range).for_each(|(word, mask)| self.0[word] |= mask);
    }

    #[inline(never)]
    pub fn remove(&mut self, range: &Range<usize>) {
        masks(range).for_each(|(word, mask)| self.0[word] &= !mask);
    }

    /// Removes the `n`th 32 units for each bit `n` of `halves`.
    pub fn remove_halves(&mut self, mut halves: u32) {
        while halves != 0 {
            let half = halves.trailing_zeros() as usize;
            self.0[half / 2] &= !(0xffff_ffff << (half % 2 * 32));
            halves &= halves - 1;
        }
    }

    pub fn contains(&self, unit: usize) -> bool {
        self.0[unit / 64] >> (unit % 64) & 1 != 0
    }

    #[inline(never)]
    pub fn count(&self, range: &Range<usize>) -> usize {
        masks(range).map(|(word, mask)| (self.0[word] & mask).count_ones() as usize).sum()
    }

    #[inline(never)]
    pub fn all(&self, range: &Range<usize>) -> bool {
        masks(range).all(|(word, mask)| !self.0[word] & mask == 0)
    }

    #[inline(never)]
    pub fn any(&self, range: &Range<usize>) -> bool {
        masks(range).any(|(word, mask)| self.0[word] & mask != 0)
    }

    pub fn and(&self, other: &Self) -> Self {
        Self(core::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub fn or(&self, other: &Self) -> Self {
        Self(core::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(core::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    /// The first unit in `range` that is (or is not) in the set, or the range's end.
    #[inline(never)]
    fn seek(&self, range: Range<usize>, present: bool) -> usize {
        let flip = if present { 0 } else { !0 };
        let mut unit = range.start;
        while unit < range.end {
            let bits = (self.0[unit / 64] ^ flip) >> (unit % 64);
            if bits != 0 {
                return range.end.min(unit + bits.trailing_zeros() as usize);
            }
            unit = (unit | 63) + 1;
        }
        range.end
    }

    /// The stretches of consecutive members inside `range`, lowest first.
    pub fn stretches(&self, range: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<'_> {
        let Range { start: mut next, end } = *range;
        core::iter::from_fn(move || {
            let start = self.seek(next..end, true);
            next = self.seek(start..end, false);
            (start < end).then_some(start..next)
        })
    }
}
