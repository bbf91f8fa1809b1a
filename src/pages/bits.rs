//! A set of the units of one segment.

use super::segment::SEGMENT_UNITS;
use core::ops::Range;

const WORDS: usize = SEGMENT_UNITS / 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bits([u64; WORDS]);

/// Calls `visit` with each word that `range` touches, and the mask of its bits.
#[inline(always)]
fn for_each_mask(range: &Range<usize>, mut visit: impl FnMut(usize, u64)) {
    let mut start = range.start;
    while start < range.end {
        let end = range.end.min((start | 63) + 1);
        visit(start / 64 % WORDS, !0 >> (64 - (end - start)) << (start % 64));
        start = end;
    }
}

impl Bits {
    pub const EMPTY: Self = Self([0; WORDS]);

    pub fn of(range: &Range<usize>) -> Self {
        let mut bits = Self::EMPTY;
        bits.insert(range);
        bits
    }

    /// The `n`th 32 units for each bit `n` of `halves`.
    pub fn of_halves(halves: u32) -> Self {
        let half = |index: usize| u64::from(halves >> index & 1) * 0xffff_ffff;
        Self(core::array::from_fn(|word| half(2 * word) | half(2 * word + 1) << 32))
    }

    /// The `index`th 32 units.
    #[inline]
    pub fn half(&self, index: usize) -> u32 {
        (self.0[index / 2] >> (32 * (index % 2))) as u32
    }

    #[inline]
    pub fn insert(&mut self, range: &Range<usize>) {
        for_each_mask(range, |word, mask| self.0[word] |= mask);
    }

    /// Returns how many of the units were members.
    #[inline]
    pub fn remove(&mut self, range: &Range<usize>) -> usize {
        let count = self.count(range);
        for_each_mask(range, |word, mask| self.0[word] &= !mask);
        count
    }

    pub fn contains(&self, unit: usize) -> bool {
        self.0[unit / 64] >> (unit % 64) & 1 != 0
    }

    #[inline]
    pub fn count(&self, range: &Range<usize>) -> usize {
        let mut count = 0;
        for_each_mask(range, |word, mask| count += (self.0[word] & mask).count_ones() as usize);
        count
    }

    pub fn all(&self, range: &Range<usize>) -> bool {
        self.seek(range.clone(), false) == range.end
    }

    pub fn any(&self, range: &Range<usize>) -> bool {
        self.seek(range.clone(), true) < range.end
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

    /// The first unit in `range` whose bit is set in `view` of its word, or the range's end.
    #[inline(always)]
    fn seek_by(&self, range: Range<usize>, view: impl Fn(usize, u64) -> u64) -> usize {
        let mut unit = range.start;
        while unit < range.end {
            let word = unit / 64 % WORDS;
            let bits = view(word, self.0[word]) >> (unit % 64);
            if bits != 0 {
                return range.end.min(unit + bits.trailing_zeros() as usize);
            }
            unit = (unit | 63) + 1;
        }
        range.end
    }

    /// The first unit in `range` that is (or is not) in the set, or the range's end.
    #[inline]
    fn seek(&self, range: Range<usize>, present: bool) -> usize {
        self.seek_by(range, |_, bits| if present { bits } else { !bits })
    }

    /// The stretches of consecutive members inside `range`, lowest first.
    pub fn stretches(self, range: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let Range { start: mut next, end } = *range;
        core::iter::from_fn(move || {
            let start = self.seek(next..end, true);
            next = self.seek(start..end, false);
            (start < end).then_some(start..next)
        })
    }

    /// From the first member inside `range` to the last. It is empty if there is none.
    #[inline]
    pub fn hull(&self, range: &Range<usize>) -> Range<usize> {
        let start = self.seek(range.clone(), true);
        let mut end = start;
        for_each_mask(&(start..range.end), |word, mask| {
            if let Some(last) = (self.0[word] & mask).checked_ilog2() {
                end = 64 * word + last as usize + 1;
            }
        });
        start..end
    }

    /// The lowest `len` consecutive members that start at a multiple of `align`, which is a power
    /// of two. The error is the most that there are.
    #[inline]
    pub fn fit(&self, len: usize, align: usize) -> Result<Range<usize>, usize> {
        const MULTIPLES: [u64; 7] = {
            let (mut masks, mut log) = ([1; 7], 0);
            while log < 6 {
                masks[log] = u64::MAX / ((1 << (1 << log)) - 1);
                log += 1;
            }
            masks
        };
        let mask = MULTIPLES[align.ilog2().min(6) as usize];
        let aligned =
            |word: usize, bits| if (64 * word) & (align - 1) == 0 { bits & mask } else { 0 };
        let (mut end, mut longest) = (0, 0);
        while end < SEGMENT_UNITS {
            let start = self.seek_by(end..SEGMENT_UNITS, aligned);
            end = self.seek(start..SEGMENT_UNITS.min(start + len), false);
            if end - start == len {
                return Ok(start..end);
            }
            longest = longest.max(end - start);
        }
        Err(longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fit_and_hull_agree_with_a_search_unit_by_unit() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut any_range = || {
            let (start, most) = (random.usize(..SEGMENT_UNITS), 1 << random.u32(1..9));
            start..SEGMENT_UNITS.min(start + random.usize(1..most))
        };
        for round in 0..500 {
            let mut bits = Bits::EMPTY;
            (0..round % 30).for_each(|_| bits.insert(&any_range()));
            let (range, align) = (any_range(), 1 << (round % 9));
            let mut members = range.clone().filter(|&unit| bits.contains(unit));
            let hull = members.clone().next().zip(members.next_back()).map(|(a, b)| a..b + 1);
            assert_eq!(bits.hull(&range), hull.unwrap_or(range.end..range.end));

            let run = |start| (start..SEGMENT_UNITS).take_while(|&it| bits.contains(it)).count();
            let starts = || (0..SEGMENT_UNITS).step_by(align);
            let lowest = starts().find(|&start| run(start) >= range.len());
            let longest = starts().map(run).max().unwrap();
            let expected = lowest.map(|start| start..start + range.len()).ok_or(longest);
            assert_eq!(bits.fit(range.len(), align), expected);
        }
    }
}
