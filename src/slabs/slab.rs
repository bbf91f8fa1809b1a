//! One slab: a run cut into equal slots, with a bitmap of the unused ones out of line.
//!
//! The bitmap and the counts belong to the lock of the slab's shard, or of its keeper.

mod give;

use super::live::{self, LiveByte};
use crate::config::bins::{Bin, Shape};
use crate::config::header;
use crate::config::snapshot::{HeaderMode, Snapshot};
use crate::os::address::{Address, Size, Span};
use crate::pages::Taken;
use crate::pages::segment::{Run, Unit, Units};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// What every unused byte of a tiny slab holds under the guard.
pub const POISON: u8 = 0xDF;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slab(pub Unit);

/// A slab that no shard or keeper has yet.
pub struct NewSlab(pub Slab);

/// A slab's unused slots, taken out of its bitmap while their pages are purged.
pub struct Gaps {
    pub slab: Slab,
    pub count: usize,
    words: [u64; 64],
}

/// Removes what looks like a live header from each slot of a new tiny slab. It writes nothing else,
/// so pages that are not in RAM stay out.
fn scrub(run: &mut Run) {
    let (first, shape) = (run.first().first_block(), run.first().bin().shape());
    for block in (0..shape.slots as usize).map(|slot| first + shape.bytes(slot)) {
        // SAFETY: the slots are the run's.
        unsafe {
            if header::read(block) == header::for_class(shape.class) {
                header::write(block, header::RETIRED);
            }
        }
    }
}

/// The bits that stand for `slots` in a word of a bitmap.
#[inline]
fn bits_of(word: usize, slots: &Range<usize>) -> u64 {
    let from = |slot: usize| u64::MAX.unbounded_shl(slot.saturating_sub(64 * word) as u32);
    from(slots.start) & !from(slots.end)
}

impl NewSlab {
    /// Sets up a run that the page heap has marked with its bin.
    pub fn new(
        Taken { mut run, ordinal, written, held_bigger_blocks, .. }: Taken,
        snapshot: &Snapshot,
    ) -> Self {
        let first = run.first();
        let (bin, descriptor) = (first.bin(), first.descriptor());
        let slots = bin.shape().slots as usize;
        descriptor.first.store(bin.shape().first_in(ordinal) as u16, Relaxed);
        descriptor.unused.set(slots as u32);
        descriptor.cursor.set(0);
        for word in 0..slots.div_ceil(64) {
            first.bitmap_word(word).set(bits_of(word, &(0..slots)));
        }
        match snapshot.header {
            _ if !bin.is_tiny() => live::reset(&run, written.is_empty()),
            _ if snapshot.guard => run.fill(POISON),
            // Their contents could pass for a header, and hide a second free of one of them.
            HeaderMode::Full if held_bigger_blocks => scrub(&mut run),
            // A header that is only read, on a page that was offered to the kernel, could vanish.
            HeaderMode::Light if !written.is_empty() => scrub(&mut run),
            _ => {}
        }
        Self(Slab(first))
    }
}

impl Slab {
    /// # Safety
    /// `address` lies in a slab, or once did.
    #[inline]
    pub unsafe fn containing(address: Address) -> Self {
        // SAFETY: slabs lie in segments.
        let unit = unsafe { Unit::containing(address) };
        match unit.descriptor().depth.load(Relaxed) {
            0 => Self(unit),
            depth => Self(unit.offset(-(depth as isize))),
        }
    }

    /// `None` if the slab is a keeper's, or has gone back to the page heap.
    #[inline]
    pub fn shard(self) -> Option<usize> {
        usize::from(self.0.descriptor().owner.load(Relaxed)).checked_sub(1)
    }

    #[inline]
    pub fn keeper(self) -> Option<usize> {
        usize::from(self.0.descriptor().keeper.load(Relaxed)).checked_sub(1)
    }

    pub fn set_keeper(self, keeper: Option<usize>) {
        self.0.descriptor().keeper.store(keeper.map_or(0, |index| index as u8 + 1), Relaxed);
    }

    /// The length of its run.
    #[inline]
    pub fn len(self) -> Size {
        Units(self.shape().units.into()).size()
    }

    /// The slot of the block that starts at `address`.
    pub fn slot_at(self, address: Address) -> Option<usize> {
        self.shape().slot_at(address.0.wrapping_sub(self.0.first_block().0))
    }

    #[inline]
    pub fn bin(self) -> Bin {
        self.0.bin()
    }

    #[inline]
    pub fn shape(self) -> &'static Shape {
        self.bin().shape()
    }

    pub fn set_shard(self, shard: Option<usize>) {
        self.0.descriptor().owner.store(shard.map_or(0, |index| index as u8 + 1), Relaxed);
    }

    #[inline]
    pub fn unused(self) -> usize {
        self.0.descriptor().unused.get() as usize
    }

    /// Whether more than an eighth of it is unused.
    pub fn is_sparse(self) -> bool {
        8 * self.unused() > self.shape().slots as usize
    }

    fn words(self) -> impl Iterator<Item = &'static core::cell::Cell<u64>> {
        (0..(self.shape().slots as usize).div_ceil(64)).map(move |word| self.0.bitmap_word(word))
    }

    /// Works the count and the cursor out again from the bitmap.
    pub fn recount(self) {
        self.0.descriptor().unused.set(self.words().map(|word| word.get().count_ones()).sum());
        self.0.descriptor().cursor.set(0);
    }

    /// The run of a slab that has no slot in use and no shard.
    pub fn into_run(self) -> Run {
        assert!(self.unused() == self.shape().slots as usize && self.shard().is_none());
        // SAFETY: as asserted.
        unsafe { Run::claim(self.0, Units(self.shape().units.into())) }
    }

    pub fn is_unused(self, address: Address) -> bool {
        let is_set = |slot: usize| self.0.bitmap_word(slot / 64).get() >> (slot % 64) & 1 != 0;
        self.slot_at(address).is_some_and(is_set)
    }

    /// The lowest block that is not unused.
    pub fn first_used(self) -> Option<Address> {
        let (word, bits) = self.words().map(|it| it.get()).enumerate().find(|it| it.1 != !0)?;
        let slot = 64 * word + bits.trailing_ones() as usize;
        (slot < self.shape().slots as usize)
            .then(|| self.0.first_block() + self.shape().bytes(slot))
    }

    /// Fills `out` with the lowest unused blocks, the lowest last. There must be that many.
    #[inline]
    pub fn take(self, shape: &Shape, mut out: &mut [Address]) {
        let (descriptor, size) = (self.0.descriptor(), Size(shape.size as usize));
        descriptor.unused.update(|unused| unused - out.len() as u32);
        let (first, mut word) = (self.0.first_block(), descriptor.cursor.get() as usize);
        loop {
            let cell = self.0.bitmap_word(word);
            let mut bits = cell.get();
            let base = first + size * (64 * word);
            let mut left = out.len();
            if bits == !0 && left >= 64 {
                left -= 64;
                let whole = out[left..left + 64].iter_mut().enumerate();
                whole.for_each(|(index, block)| *block = base + size * (63 - index));
                bits = 0;
            }
            while bits != 0 && left > 0 {
                left -= 1;
                out[left] = base + size * bits.trailing_zeros() as usize;
                bits &= bits - 1;
            }
            cell.set(bits);
            if left == 0 {
                break;
            }
            out = &mut out[..left];
            word += 1;
        }
        descriptor.cursor.set(word as u32);
    }

    /// Takes up to `most` consecutive slots and says how many, if the unused ones are all at the end.
    /// There must be one.
    #[inline]
    pub fn take_stretch(self, most: usize) -> Option<(Address, usize)> {
        let (descriptor, shape) = (self.0.descriptor(), self.shape());
        let (start, cursor) =
            (shape.slots as usize - self.unused(), descriptor.cursor.get() as usize);
        let below = |word: usize| self.0.bitmap_word(word).get() & bits_of(word, &(0..start));
        (cursor..=start / 64).all(|word| below(word) == 0).then(|| {
            let count = most.min(self.unused());
            self.flip(start..start + count);
            descriptor.unused.update(|unused| unused - count as u32);
            descriptor.cursor.set(((start + count) / 64) as u32);
            (self.0.first_block() + shape.bytes(start), count)
        })
    }

    /// Takes back the end of what `take_stretch` gave, and says how many slots that is.
    #[inline]
    pub fn give_stretch(self, blocks: Range<Address>) -> usize {
        let (descriptor, shape) = (self.0.descriptor(), self.shape());
        let slot = |block: Address| shape.slot_near((block - self.0.first_block()).0);
        let slots = slot(blocks.start)..slot(blocks.end);
        self.flip(slots.clone());
        descriptor.unused.update(|unused| unused + slots.len() as u32);
        descriptor.cursor.update(|cursor| cursor.min(slots.start as u32 / 64));
        slots.len()
    }

    #[inline]
    fn flip(self, slots: Range<usize>) {
        for word in slots.start / 64..slots.end.div_ceil(64) {
            self.0.bitmap_word(word).update(|bits| bits ^ bits_of(word, &slots));
        }
    }

    /// Frees every block, and makes each fail the check of a live one.
    #[inline]
    pub fn retire_all(self, snapshot: &Snapshot) {
        // SAFETY: `free_all` passes blocks of this slab, whose user has given them all up.
        unsafe {
            match snapshot.header {
                _ if !self.bin().is_tiny() => self.free_all(|it| LiveByte::of(it).set_freed()),
                HeaderMode::Off => self.free_all(|_| {}),
                _ => self.free_all(|block| header::write(block, header::RETIRED)),
            }
        }
    }

    #[inline(always)]
    fn free_all(self, retire: impl Fn(Address)) {
        let (descriptor, shape) = (self.0.descriptor(), self.shape());
        let (slots, size) = (shape.slots as usize, shape.bytes(1));
        let mut left = slots - descriptor.unused.replace(slots as u32) as usize;
        descriptor.cursor.set(0);
        // The lowest slots are taken first, so this seldom reads far.
        for word in 0..slots.div_ceil(64) {
            if left == 0 {
                break;
            }
            let (base, all) =
                (self.0.first_block() + size * (64 * word), bits_of(word, &(0..slots)));
            let mut used = all & !self.0.bitmap_word(word).replace(all);
            // Mostly they are consecutive, which makes for a shorter loop.
            let run = used.trailing_ones();
            (0..run as usize).for_each(|slot| retire(base + size * slot));
            (used, left) = (used & u64::MAX.unbounded_shl(run), left.wrapping_sub(run as usize));
            while used != 0 {
                retire(base + size * used.trailing_zeros() as usize);
                (used, left) = (used & (used - 1), left.wrapping_sub(1));
            }
        }
    }

    pub fn take_gaps(self) -> Gaps {
        let count = self.0.descriptor().unused.replace(0) as usize;
        let mut gaps = Gaps { slab: self, count, words: [0; 64] };
        self.words().zip(&mut gaps.words).for_each(|(word, taken)| *taken = word.replace(0));
        gaps
    }
}

impl Gaps {
    pub fn put_back(self) {
        self.slab.words().zip(self.words).for_each(|(word, taken)| word.update(|it| it | taken));
        self.slab.recount();
    }

    /// The memory whose contents are not needed: no block in use, and no header of one.
    pub fn for_each(&mut self, mut visit: impl FnMut(&mut Span)) {
        let (Slab(unit), shape) = (self.slab, self.slab.shape());
        let (size, header) = (Size(shape.size as usize), Size(self.slab.bin().is_tiny().into()));
        let used =
            (0..shape.slots as usize).filter(|slot| self.words[slot / 64] >> (slot % 64) & 1 == 0);
        let end = unit.start() + self.slab.len();
        let mut from = unit.start();
        for block in used.map(|slot| unit.first_block() + size * slot).chain([end + header]) {
            if from < block - header {
                // SAFETY: the slots there are these gaps', so nobody else can take them.
                visit(&mut unsafe { Span::claim(from..block - header) });
            }
            from = block + size;
        }
    }
}
