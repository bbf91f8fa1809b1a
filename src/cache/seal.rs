//! How a visitor takes blocks from a stack whose owner uses it with no lock and no fence.
//!
//! The visitor *seals* the newest entry, by setting a bit that makes a pop take it for the bottom.
//! It then waits until the owner has been off the CPU, which is a full fence. A pop lowers the top
//! before it reads the entry, so by then either the owner has seen the seal and cannot pass it, or
//! the visitor sees that the owner has passed: the top is lower, or a push has replaced the entry.
//! If the seal is still under the top, its block and all below it are the visitor's.
//!
//! The protocol is written over any column of words, so that loom can check this very code.

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{Ordering, compiler_fence};

/// No address has this bit.
pub const SEAL: usize = 1 << 63;

/// A stack of words with a null below its first. Its methods that take a position need one from
/// that null to the end of the array.
pub trait Column {
    /// From one position to the next.
    const STEP: usize;
    /// The position just above the newest entry.
    fn top(&self, order: Ordering) -> usize;
    fn set_top(&self, top: usize, order: Ordering);
    fn bottom(&self) -> usize;
    /// The owner's copy of the newest entry, which is true unless a visitor has changed that entry.
    /// A pop returns the copy, so that the program's stores wait for one load, and not for two.
    fn newest(&self) -> &Cell<usize>;
    unsafe fn load(&self, at: usize) -> usize;
    unsafe fn store(&self, at: usize, word: usize);
    unsafe fn set_bits(&self, at: usize, bits: usize);

    /// Whether the entry is neither a null nor sealed.
    #[inline(always)]
    unsafe fn is_block(&self, at: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.load(at) as isize > 0 }
    }

    /// For the owner.
    #[inline(always)]
    fn pop_word(&self) -> Option<usize> {
        let (word, top) = (self.newest().get(), self.top(Relaxed).wrapping_sub(Self::STEP));
        self.set_top(top, Release);
        compiler_fence(SeqCst);
        // SAFETY: below the top there is an entry or the null, and so there is below an entry.
        unsafe {
            if self.is_block(top) {
                self.newest().set(self.load(top.wrapping_sub(Self::STEP)));
                // The copy is the entry, so that callers need not test it again.
                core::hint::assert_unchecked(word != 0);
                return Some(word);
            }
        }
        self.set_top(top.wrapping_add(Self::STEP), Release);
        None
    }

    /// For the owner, who has finished with the block once `retire` has run.
    ///
    /// # Safety
    /// `top` is the top, and below the end.
    #[inline(always)]
    unsafe fn push_word(&self, top: usize, word: usize, retire: impl FnOnce()) {
        // SAFETY: the caller's promise.
        unsafe { self.store(top, word) };
        self.newest().set(word);
        retire();
        self.set_top(top.wrapping_add(Self::STEP), Release);
    }

    /// The entries from the newest down to the first null, with their positions. The array must not
    /// be replaced meanwhile, here and below.
    fn entries(&self) -> impl Iterator<Item = (usize, usize)> {
        let bottom = self.bottom();
        let count = self.top(Acquire).saturating_sub(bottom) / Self::STEP;
        let positions = (0..count).rev().map(move |index| bottom + index * Self::STEP);
        // SAFETY: the positions are below the top.
        positions.map(|at| (at, unsafe { self.load(at) })).take_while(|&(_, word)| word != 0)
    }

    /// For a visitor. Returns whether there was anything to seal.
    fn seal(&self) -> bool {
        // SAFETY: the position is an entry's.
        self.entries().next().map(|(at, _)| unsafe { self.set_bits(at, SEAL) }).is_some()
    }

    /// Cuts off the newest sealed entry and those below it, by making it a null. Returns its word,
    /// and the positions of the others, which may have seals too.
    ///
    /// # Safety
    /// The owner has passed a full fence since the last `seal`, and this thread has seen that.
    unsafe fn cut(&self) -> Option<(usize, Range<usize>)> {
        let mut entries = self.entries();
        let (at, word) = entries.find(|&(_, word)| word & SEAL != 0)?;
        let lowest = entries.last().map_or(at, |(at, _)| at);
        // SAFETY: the position is an entry's.
        unsafe { self.store(at, 0) };
        Some((word & !SEAL, lowest..at))
    }

    /// For the owner, with no visitor at work: removes the seals, and closes up what was cut off.
    fn reopen(&self) {
        let (top, bottom) = (self.top(Relaxed), self.bottom());
        let lowest = self.entries().last().map_or(top, |(at, _)| at);
        for at in (lowest..top).step_by(Self::STEP) {
            // SAFETY: both positions are below the top.
            unsafe { self.store(at - lowest + bottom, self.load(at) & !SEAL) };
        }
        self.set_len((top - lowest) / Self::STEP);
    }

    /// For the owner, with no visitor at work, once the first `len` entries are in place.
    #[inline]
    fn set_len(&self, len: usize) {
        let top = self.bottom() + len * Self::STEP;
        // SAFETY: below the top there is an entry or the null.
        self.newest().set(unsafe { self.load(top - Self::STEP) });
        self.set_top(top, Release);
    }
}

#[cfg(test)]
mod model;
