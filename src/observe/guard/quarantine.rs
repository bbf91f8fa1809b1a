//! A ring of freed blocks that are held back. Whoever swaps a block out of the ring owns it, so a
//! race can only let one go early.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

pub struct Quarantine<const N: usize> {
    /// How many blocks have come, and how many of those have surely gone.
    came: AtomicUsize,
    went: AtomicUsize,
    bytes: AtomicUsize,
    /// A word for each block, or 0.
    places: [AtomicUsize; N],
}

impl<const N: usize> Quarantine<N> {
    pub const fn new() -> Self {
        let places = [const { AtomicUsize::new(0) }; N];
        let (came, went) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Self { came, went, bytes: AtomicUsize::new(0), places }
    }

    /// Holds `block` back, and returns the one that came `len` blocks earlier.
    #[inline]
    pub fn exchange(&self, block: usize, len: usize) -> Option<usize> {
        let turn = self.came.load(Relaxed);
        self.came.store(turn + 1, Relaxed);
        self.swap(turn % len, block)
    }

    /// The block that will go soon, or 0.
    #[inline]
    pub fn upcoming(&self) -> usize {
        self.places[(self.came.load(Relaxed) + 4) % N].load(Relaxed)
    }

    #[inline]
    fn swap(&self, place: usize, block: usize) -> Option<usize> {
        Some(self.places[place].swap(block, AcqRel)).filter(|&block| block != 0)
    }

    /// Holds `block` back, and lets the oldest go until there are at most `len`, of at most `limit`
    /// bytes together. The newest always stays. `release` returns the bytes that its block came with.
    pub fn hold(
        &self,
        (block, bytes): (usize, usize),
        (len, limit): (usize, usize),
        release: impl Fn(usize) -> usize,
    ) {
        let release = |block| self.bytes.fetch_sub(release(block), Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
        self.exchange(block, len).map(release);
        let came = self.came.load(Relaxed);
        let first = self.went.load(Relaxed).max(came.saturating_sub(len));
        for turn in (first..came - 1).take_while(|_| self.bytes.load(Relaxed) > limit) {
            self.went.store(turn + 1, Relaxed);
            self.swap(turn % len, 0).map(release);
        }
    }

    /// Lets all go that `hold` took, and returns whether there were any.
    pub fn drain(&self, release: impl Fn(usize) -> usize) -> bool {
        let bytes = self.take_all().map(release).sum();
        self.bytes.fetch_sub(bytes, Relaxed);
        bytes > 0
    }

    pub fn take_all(&self) -> impl Iterator<Item = usize> {
        let is_used = |&place: &usize| self.places[place].load(Relaxed) != 0;
        (0..self.came.load(Relaxed).min(N)).filter(is_used).filter_map(|place| self.swap(place, 0))
    }

    /// The blocks, which other threads may be letting go.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let places = &self.places[..self.came.load(Relaxed).min(N)];
        places.iter().map(|place| place.load(Acquire)).filter(|&block| block != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::Quarantine;
    use core::cell::RefCell;
    use std::collections::VecDeque;

    #[test]
    fn the_oldest_go_first_and_only_when_a_bound_is_passed() {
        let (ring, model) = (Quarantine::<64>::new(), RefCell::new(VecDeque::new()));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bytes =
                if random.u8(..50) == 0 { random.usize(1..1500) } else { random.usize(1..30) };
            model.borrow_mut().push_back(bytes);
            let is_over = |held: &VecDeque<usize>| {
                held.len() > 50 || held.len() > 1 && held.iter().sum::<usize>() > 1000
            };
            ring.hold((bytes, bytes), (50, 1000), |block| {
                assert!(is_over(&model.borrow()));
                assert_eq!(model.borrow_mut().pop_front(), Some(block));
                block
            });
            assert!(!is_over(&model.borrow()));
            assert_eq!(ring.iter().count(), model.borrow().len());
        }
    }
}
