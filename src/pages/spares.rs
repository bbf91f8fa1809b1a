//! An arena's spares: the mappings of freed huge blocks, kept for the next. Each is whole extents.
//! Neighbours are joined only when a block needs both, so that each keeps its own age.

use super::ledger::Stock;
use crate::meta::array::Array;
use crate::os::address::{Address, Size, Span};
use crate::os::clock::Moment;

#[derive(Clone, Copy, Debug)]
pub struct Spare {
    start: Address,
    len: Size,
    pub freed_at: Moment,
    /// It has been offered to the kernel.
    pub lazy: bool,
}

/// In address order. Each method keeps the arena's `stock` of mappings true.
pub struct Spares(Array<Spare>);

impl Spares {
    pub const fn new() -> Self {
        Self(Array::new())
    }

    pub fn array(&mut self) -> &mut Array<Spare> {
        &mut self.0
    }

    pub fn contains(&self, address: Address) -> bool {
        self.0.iter().any(|spare| (spare.start..spare.start + spare.len).contains(&address))
    }

    /// The array must have room.
    pub fn add(&mut self, span: Span, freed_at: Moment, lazy: bool, stock: &Stock) {
        let (start, len) = (span.start(), span.len());
        stock.dirty.add(len);
        stock.lazy.add(if lazy { len } else { Size::ZERO });
        let index = self.0.partition_point(|spare| spare.start < start);
        // The pieces of a spare that is offered bit by bit come together again.
        match self.0.get_mut(index) {
            Some(next)
                if (next.start, next.freed_at, next.lazy) == (start + len, freed_at, lazy) =>
            {
                (next.start, next.len) = (start, next.len + len);
            }
            _ => self.0.insert(index, Spare { start, len, freed_at, lazy }),
        }
    }

    /// Removes up to `len` bytes from the front or the back of a spare.
    fn cut(&mut self, index: usize, len: Size, front: bool, stock: &Stock) -> Span {
        let spare = &mut self.0[index];
        // SAFETY: a spare is ours and unused, and shrinks to what is left of this span.
        let mut rest = unsafe { Span::claim(spare.start..spare.start + spare.len) };
        let piece = if front { rest.split_front(len) } else { rest.split_back(len) };
        (spare.start, spare.len) = (rest.start(), rest.len());
        stock.dirty.subtract(piece.len());
        stock.lazy.subtract(if spare.lazy { piece.len() } else { Size::ZERO });
        if rest.len() == Size::ZERO {
            self.0.remove(index);
        }
        piece
    }

    /// Removes up to `len` bytes that start exactly at `start`.
    pub fn take_at(&mut self, start: Address, len: Size, stock: &Stock) -> Span {
        let mut end = start;
        while end < start + len
            && let Ok(index) = self.0.binary_search_by_key(&end, |spare| spare.start)
        {
            end = end + self.cut(index, start + len - end, true, stock).len();
        }
        // SAFETY: the pieces that were cut lie side by side.
        unsafe { Span::claim(start..end) }
    }

    /// Removes up to `most` bytes from the front of the lowest spare, where it was surely touched.
    pub fn take_first(&mut self, most: Size, stock: &Stock) -> Option<Span> {
        (!self.0.is_empty()).then(|| self.cut(0, most, true, stock))
    }

    /// Removes `len` bytes from the shortest row of neighbours that has them.
    pub fn take(&mut self, len: Size, align: Size, stock: &Stock) -> Option<Span> {
        let rows = self.0.chunk_by(|spare, next| spare.start + spare.len == next.start);
        let rows = rows.map(|row| (row.iter().map(|spare| spare.len).sum::<Size>(), row[0].start));
        let (_, start) =
            rows.filter(|&(total, start)| total >= len && start.is_aligned(align)).min()?;
        Some(self.take_at(start, len, stock))
    }

    /// Removes up to `most` bytes from the back of the oldest spare that is `wanted`.
    pub fn take_oldest(
        &mut self,
        most: Size,
        now: Moment,
        wanted: impl Fn(&Spare) -> bool,
        stock: &Stock,
    ) -> Option<(Span, Moment)> {
        let candidates = self.0.iter().copied().enumerate().filter(|(_, spare)| wanted(spare));
        let (index, spare) = candidates.max_by_key(|(_, spare)| now.since(spare.freed_at))?;
        Some((self.cut(index, most, false, stock), spare.freed_at))
    }
}

#[cfg(test)]
impl Spares {
    pub fn verify(&self, stock: &Stock, kernel: &super::fake::Fake) {
        let sum = |lazy_only: bool| {
            self.0.iter().filter(|it| it.lazy || !lazy_only).map(|it| it.len).sum()
        };
        assert_eq!((stock.dirty.get(), stock.lazy.get()), (sum(false), sum(true)));
        assert!(self.0.windows(2).all(|pair| pair[0].start + pair[0].len <= pair[1].start));
        assert!(
            self.0
                .iter()
                .all(|it| kernel.count(it.start..it.start + it.len, super::fake::MAPPED) == it.len)
        );
    }
}
