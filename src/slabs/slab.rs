//! One slab: a run cut into equal slots, with a bitmap of the unused ones out of line.
//!
//! Apart from `containing` and `shard`, everything here needs the lock of the slab's shard.

use super::live;
use crate::config::bins::{Bin, Shape, UNIT};

use crate::config::misuse::{self, Fault};
use crate::config::snapshot::{HeaderMode, snapshot};
use crate::pages::{Run, segment::Unit};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

/// What every unused byte of a tiny slab holds under the guard.
pub const POISON: u8 = 0xDF;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slab(pub Unit);

impl Slab {
    /// Sets up `run`, which the page heap has marked with its bin.
    pub fn new(run: &Run, shard: usize) -> Self {
        let first = run.unit;
        let (bin, descriptor) = (first.bin(), first.descriptor());
        let slots = bin.shape().slots as usize;
        descriptor.shard.store(shard as u8, Relaxed);
        descriptor.unused.set(slots as u32);
        descriptor.cursor.set(0);
        descriptor.trimmed.set(false);
        for word in 0..slots.div_ceil(64) {
            first.bitmap_word(word).set(!0 >> (64 * (word + 1)).saturating_sub(slots));
        }
        if !bin.is_tiny() {
            live::reset(first, bin.shape().units as usize, run.written.is_empty());
        } else if snapshot().guard {
            // SAFETY: a tiny slab is one unit, and this one holds no block yet.
            unsafe { (first.start() as *mut u8).write_bytes(POISON, UNIT) };
        } else if run.held_bigger_blocks && snapshot().header != HeaderMode::Off {
            // Their contents could pass for a header, and hide a second free of one of them.
            // SAFETY: as above.
            unsafe { (first.start() as *mut u8).write_bytes(0, UNIT) };
        }
        Self(first)
    }

    /// # Safety
    /// `address` lies in a slab.
    #[inline]
    pub unsafe fn containing(address: usize) -> Self {
        // SAFETY: slabs lie in segments.
        let unit = unsafe { Unit::containing(address) };
        match unit.descriptor().depth.load(Relaxed) {
            0 => Self(unit),
            depth => Self(unit.offset(-(depth as isize))),
        }
    }

    pub fn shard(self) -> usize {
        self.0.descriptor().shard.load(Relaxed) as usize
    }

    pub fn unused(self) -> usize {
        self.0.descriptor().unused.get() as usize
    }

    fn first_block(self, shape: &Shape) -> usize {
        self.0.start() + shape.first as usize
    }

    /// The slot of the block that starts at `address`.
    pub fn slot_at(self, address: usize) -> Option<usize> {
        let shape = self.0.bin().shape();
        shape.slot_at(address.wrapping_sub(self.first_block(shape)))
    }

    fn slot_is_unused(self, slot: usize) -> bool {
        self.0.bitmap_word(slot / 64).get() >> (slot % 64) & 1 != 0
    }

    pub fn is_unused(self, address: usize) -> bool {
        self.slot_at(address).is_some_and(|slot| self.slot_is_unused(slot))
    }

    /// Fills `out` with the lowest unused blocks, the lowest last. There must be that many.
    #[inline]
    pub fn take(self, shape: &Shape, mut out: &mut [usize]) {
        let (descriptor, size) = (self.0.descriptor(), shape.size as usize);
        descriptor.unused.update(|unused| unused - out.len() as u32);
        let mut word = descriptor.cursor.get() as usize;
        loop {
            let cell = self.0.bitmap_word(word);
            let mut bits = cell.get();
            let base = self.first_block(shape) + 64 * word * size;
            let mut left = out.len();
            if bits == !0 && left >= 64 {
                left -= 64;
                let whole = out[left..left + 64].iter_mut().enumerate();
                whole.for_each(|(index, block)| *block = base + (63 - index) * size);
                bits = 0;
            }
            while bits != 0 && left > 0 {
                left -= 1;
                out[left] = base + bits.trailing_zeros() as usize * size;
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

    /// Marks as unused the blocks at the start of `blocks` that share a bitmap word with the first,
    /// which lies in this slab. Returns how many: 0 if the first is not a block in use.
    #[inline(always)]
    pub fn give(self, shape: &Shape, blocks: &[usize]) -> usize {
        let (descriptor, first, size) =
            (self.0.descriptor(), self.first_block(shape), shape.size as usize);
        let Some(slot) = shape.slot_at(blocks[0].wrapping_sub(first)) else { return 0 };
        let (word, lowest) = (slot / 64, slot & !63);
        let (base, span) = (first + lowest * size, (shape.slots as usize - lowest).min(64) * size);
        // The word stays in a register while neighbouring blocks go by.
        let cell = self.0.bitmap_word(word);
        let (mut bits, mut given, mut bit) = (cell.get(), 0, slot % 64);
        while bits >> (bit % 64) & 1 == 0 {
            bits |= 1 << (bit % 64);
            given += 1;
            let Some(offset) = blocks.get(given).map(|block| block.wrapping_sub(base)) else {
                break;
            };
            bit = shape.slot_near(offset);
            if offset >= span || bit * size != offset {
                break;
            }
        }
        cell.set(bits);
        descriptor.cursor.update(|cursor| cursor.min(word as u32));
        descriptor.unused.update(|unused| unused + given as u32);
        descriptor.trimmed.set(false);
        given
    }

    /// Reports a block that `give` would not take.
    #[cold]
    pub fn reject(self, bin: Bin, block: usize) {
        // The slab may have gone back to the page heap while a second copy of the block was cached.
        let freed = self.0.bin() != bin || self.is_unused(block);
        misuse::report(if freed { Fault::DoubleFree } else { Fault::Interior }, block);
    }

    /// The address ranges whose contents are not needed: no block in use, header or poison.
    pub fn gaps(self) -> impl Iterator<Item = Range<usize>> {
        let bin = self.0.bin();
        let (shape, poisoned) = (bin.shape(), bin.is_tiny() && snapshot().guard);
        let (slots, header) = (shape.slots as usize, usize::from(bin.is_tiny()));
        let used = (0..slots).filter(move |&slot| !self.slot_is_unused(slot));
        let blocks = used.map(move |slot| self.first_block(shape) + slot * shape.size as usize);
        let end = self.0.start() + shape.units as usize * UNIT;
        let mut from = self.0.start();
        blocks.chain([end + header]).filter_map(move |block| {
            let gap = from..block - header;
            from = block + shape.size as usize;
            (!poisoned && !gap.is_empty()).then_some(gap)
        })
    }
}

/// The slabs of one bin that have unused slots: a ring, oldest first, so that a slab has time to
/// collect frees before it is used again.
#[derive(Clone, Copy)]
pub struct Ring(Option<Unit>);

impl Ring {
    pub const EMPTY: Self = Self(None);

    pub fn first(self) -> Option<Slab> {
        self.0.map(Slab)
    }

    pub fn push(&mut self, Slab(unit): Slab) {
        let head = *self.0.get_or_insert(unit);
        let tail =
            if head == unit { unit } else { head.descriptor().previous.get().unwrap_or(head) };
        link(tail, unit);
        link(unit, head);
    }

    pub fn remove(&mut self, Slab(unit): Slab) {
        let descriptor = unit.descriptor();
        let next = descriptor.next.get().filter(|&next| next != unit);
        if let (Some(previous), Some(next)) = (descriptor.previous.get(), next) {
            link(previous, next);
        }
        if self.0 == Some(unit) {
            self.0 = next;
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Slab> {
        let next =
            move |unit: &Unit| unit.descriptor().next.get().filter(|&next| Some(next) != self.0);
        core::iter::successors(self.0, next).map(Slab)
    }
}

fn link(from: Unit, to: Unit) {
    from.descriptor().next.set(Some(to));
    to.descriptor().previous.set(Some(from));
}
