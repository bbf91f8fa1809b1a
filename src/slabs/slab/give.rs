//! Returning blocks to a slab's bitmap, which is also the last check that each was in use.

use super::Slab;
use crate::config::bins::{Bin, Ruler, Shape, TINY_MAX};
use crate::config::misuse::Fault;
use crate::os::address::Address;

/// A cluster is worth its fixed cost if about this many blocks lie close together.
const LEAST_CLUSTER: usize = 40;
const CLUSTER_WORDS: usize = 8;

/// A bit for each byte, which is 0 or 1.
#[inline(always)]
fn pack(bytes: &[u8; 64]) -> u64 {
    let gather =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    bytes.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | gather(eight))
}

impl Slab {
    /// Marks as unused some blocks at the start of `blocks` that lie near the first, which is in
    /// this slab. Returns how many: 0 if the first is not a block in use.
    #[inline(always)]
    pub fn give(self, shape: &Shape, blocks: &[Address]) -> usize {
        if let Some(&later) = blocks.get(LEAST_CLUSTER)
            && later.0.abs_diff(blocks[0].0) < shape.bytes(3 * LEAST_CLUSTER).0
            && shape.size as usize <= TINY_MAX / 2
            && let Some(given) = self.give_cluster(shape, blocks, later > blocks[0])
        {
            return given;
        }
        self.give_word(shape, blocks)
    }

    /// For tiny blocks in any order within a few words. Each sets a byte, which waits for no other
    /// block, and the bytes are then packed into bits. Changes nothing if one is not in use.
    #[inline(never)]
    fn give_cluster(self, shape: &Shape, blocks: &[Address], ascends: bool) -> Option<usize> {
        let (descriptor, first) = (self.0.descriptor(), self.0.first_block());
        let word = shape.slot_at(blocks[0].0.wrapping_sub(first.0))? / 64;
        let lowest = word.saturating_sub(if ascends { 2 } else { CLUSTER_WORDS - 3 });
        let slots = (shape.slots as usize - 64 * lowest).min(64 * CLUSTER_WORDS);
        let (base, span) = (first + shape.bytes(64 * lowest), shape.bytes(slots));
        let (mut marks, mut products, mut given) = ([[0u8; 64]; CLUSTER_WORDS], 0, 0);
        let offsets = blocks.iter().map(|block| block.0.wrapping_sub(base.0));
        for product in offsets.take_while(|&it| it < span.0).map(|it| shape.ruler.product(it)) {
            marks.as_flattened_mut()[Ruler::slot(product) % (64 * CLUSTER_WORDS)] = 1;
            (products, given) = (products | product, given + 1);
        }
        let cells = || (lowest..lowest + slots.div_ceil(64)).map(|word| self.0.bitmap_word(word));
        let words = marks.each_ref().map(pack);
        let in_use = cells().zip(words).map(|(cell, bits)| (bits & !cell.get()).count_ones());
        (Ruler::is_whole(products) && in_use.sum::<u32>() == given).then(|| {
            cells().zip(words).for_each(|(cell, bits)| cell.update(|it| it | bits));
            descriptor.cursor.update(|cursor| cursor.min(lowest as u32));
            descriptor.unused.update(|unused| unused + given);
            given as usize
        })
    }

    /// For the blocks that share a bitmap word with the first.
    #[inline(always)]
    fn give_word(self, shape: &Shape, blocks: &[Address]) -> usize {
        let (descriptor, first, size) =
            (self.0.descriptor(), self.0.first_block().0, shape.size as usize);
        let Some(slot) = shape.slot_at(blocks[0].0.wrapping_sub(first)) else { return 0 };
        let (word, lowest) = (slot / 64, slot & !63);
        let (base, span) = (first + lowest * size, (shape.slots as usize - lowest).min(64) * size);
        // The word stays in a register while neighbouring blocks go by.
        let cell = self.0.bitmap_word(word);
        let (mut bits, mut given, mut bit) = (cell.get(), 0, slot % 64);
        while bits >> (bit % 64) & 1 == 0 {
            bits |= 1 << (bit % 64);
            given += 1;
            let Some(offset) = blocks.get(given).map(|block| block.0.wrapping_sub(base)) else {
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
        given
    }

    /// Why `give` would not take a block.
    #[cold]
    pub fn fault(self, bin: Bin, block: Address) -> Fault {
        // The slab may have gone back to the page heap while a second copy of the block was cached.
        if self.bin() != bin || self.is_unused(block) { Fault::DoubleFree } else { Fault::Interior }
    }
}
