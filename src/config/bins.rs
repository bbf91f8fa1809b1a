//! The slot sizes, and the layout of each one's slabs, computed at compile time.
//!
//! Ordinary bins are placed for the cache. A tiny block starts 16 bytes past a multiple of its
//! size, which keeps the header in the block's first line. A mid slot is one line longer than a
//! round size, which spreads blocks over cache sets. Over-aligned requests need the opposite, so
//! they have bins of their own.

use super::header;
use crate::os::{address::Address, address::Size, memory::KIB};

pub const UNIT: usize = 64 * KIB;
pub const MIN_ALIGN: usize = 16;
pub const TINY_MAX: usize = 1039;
pub const MID_MAX: usize = 256 * KIB + LINE;
/// No address space is this big. Refusing here keeps all later rounding from overflowing.
pub const MAX_REQUEST: usize = 1 << 56;
pub const LINE: usize = 64;
/// Blocks that start at the same offset in a page fight for the same cache sets, so runs start their
/// blocks at this many different lines. It is prime, so that every `n`th run takes them all too.
pub const STAGGERS: usize = 53;

/// Index 0 stands for "nothing here" in the unit tables.
const LARGE_INDEX: usize = 1;
const TINY: usize = 2;
const ALIGNED_TINY: usize = TINY + 33;
const MID: usize = ALIGNED_TINY + 24;
const ALIGNED_MID: usize = MID + 33;
pub const BINS: usize = ALIGNED_MID + 33;

/// An index below `BINS`: a bin, or one of the two markers.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub struct Bin(u8);

impl Bin {
    pub const NONE: Self = Self(0);
    /// Marks the first unit of a large block.
    pub const LARGE: Self = Self(LARGE_INDEX as u8);

    pub fn all() -> impl ExactSizeIterator<Item = Self> {
        (TINY as u8..BINS as u8).map(Self)
    }

    /// The bin for any request that has one. A tiny slot must hold `overhead` more bytes.
    ///
    /// The fast paths each take one of these branches, by calling it directly.
    #[inline(always)]
    pub fn for_request(size: usize, align: usize, overhead: usize) -> Option<Self> {
        match size {
            _ if align > MIN_ALIGN => {
                Self::aligned_tiny(size.saturating_add(overhead).saturating_sub(1), align)
                    .or_else(|| Self::aligned_mid(size, align))
            }
            ..=TINY_MAX => Some(Self::bare(size + overhead)),
            _ => (size <= MID_MAX).then(|| Self::mid(size)),
        }
    }

    /// The smallest tiny bin that has room for `size` bytes and a header. `size` is below 1056.
    #[inline(always)]
    pub fn tiny(size: usize) -> Self {
        Self((Self::tiny_fourfold(size) / 4) as u8)
    }

    /// The smallest tiny bin that has room for `size` bytes and no header.
    #[inline(always)]
    pub fn bare(size: usize) -> Self {
        Self(TINY_BY_SIZE[size.wrapping_add(15) / 16] / 4)
    }

    /// Four times the index of `Bin::tiny(size)`, which the compiler cannot work back to.
    #[inline(always)]
    pub fn tiny_fourfold(size: usize) -> usize {
        TINY_BY_SIZE[size / 16 + 1].into()
    }

    /// The bin for `size` in `TINY_MAX + 1..=MID_MAX`.
    #[inline(always)]
    pub fn mid(size: usize) -> Self {
        Self(MID_BY_SIZE[(size - LINE - 1) / FINEST_STEP])
    }

    /// The tiny bin for `size` bytes and a header at a multiple of `align`, which is a power of two
    /// above `MIN_ALIGN`.
    ///
    /// Here and below, a multiple of `align` rounded up to the next slot size is still one.
    #[inline(always)]
    pub fn aligned_tiny(size: usize, align: usize) -> Option<Self> {
        let last = size | (align - 1);
        // Steps of 32 up to 512, then of 64.
        (last < KIB).then(|| Self((ALIGNED_TINY + (last / 32).min(last / 64 + 8)) as u8))
    }

    /// The mid bin for a request that `aligned_tiny` has none for.
    #[inline(always)]
    fn aligned_mid(size: usize, align: usize) -> Option<Self> {
        if size > MID_MAX || align > UNIT {
            None
        } else if align <= LINE {
            Some(Self::mid(size.max(TINY_MAX + 1)))
        } else {
            let slot = ((size.max(KIB) - 1) | (align - 1)) + 1;
            (slot <= MID_MAX - LINE)
                .then(|| Self(Self::mid(slot + LINE).0 + (ALIGNED_MID - MID) as u8))
        }
    }

    /// # Safety
    /// `byte` came from `Bin::byte`, or is zero.
    #[inline(always)]
    pub unsafe fn from_byte(byte: u8) -> Self {
        Self(byte)
    }

    pub fn byte(self) -> u8 {
        self.0
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        // SAFETY: the type's invariant. It spares the fast paths a bounds check.
        unsafe { core::hint::assert_unchecked((self.0 as usize) < BINS) };
        self.0 as usize
    }

    #[inline]
    pub fn is_tiny(self) -> bool {
        (TINY..MID).contains(&self.index())
    }

    #[inline(always)]
    pub fn shape(self) -> &'static Shape {
        &SHAPES[self.index()]
    }
}

/// The largest size of a step. There are four to each doubling: 1024, 1280, 1536 and so on.
const fn step_size(step: usize) -> usize {
    (KIB / 4 * (4 + step % 4)) << (step / 4)
}

/// How a bin's slabs are cut.
#[derive(Clone, Copy)]
pub struct Shape {
    /// Bytes from one block to the next.
    pub size: u32,
    pub slots: u16,
    pub units: u8,
    /// Of a tiny bin.
    pub class: u8,
    pub ruler: Ruler,
}

impl Shape {
    const fn new(size: usize, first: usize, units: usize) -> Self {
        let slots = (units * UNIT - first) / size;
        let ruler = Ruler { inverse: ((1 << 32) / size + 1) as u32, first: first as u32 };
        let class = header::class_of(size - 1);
        Self { size: size as u32, slots: slots as u16, units: units as u8, class, ruler }
    }

    /// The fewest units that hold three slots and waste at most a sixteenth, or half of that
    /// where it takes only a few.
    const fn mid(size: usize) -> Self {
        let mut units = (3 * size).div_ceil(UNIT);
        while units * UNIT % size > units * UNIT / if size < 16 * KIB { 32 } else { 16 } {
            units += 1;
        }
        Self::new(size, 0, units)
    }

    /// `offset / size`, if that leaves no remainder.
    #[inline(always)]
    pub fn slot_near(&self, offset: usize) -> usize {
        Ruler::slot(self.ruler.product(offset))
    }

    /// The slot of the block that starts `offset` bytes after the slab's first block.
    #[inline(always)]
    pub fn slot_at(&self, offset: usize) -> Option<usize> {
        let slot = self.slot_near(offset);
        (slot * self.size as usize == offset && slot < self.slots as usize).then_some(slot)
    }

    /// Where the first block lies in an arena's `ordinal`th run. Ordinary mid slabs use their spare end to
    /// start at different lines of a page, as the slots within one do.
    pub fn first_in(&self, ordinal: usize) -> usize {
        let (slots, size) = (self.slots as usize, self.size as usize);
        let spare_lines = (self.units as usize * UNIT - slots * size) / LINE;
        match self.ruler.first {
            0 if self.alignment() == LINE => ordinal * slots % STAGGERS % (spare_lines + 1) * LINE,
            first => first as usize,
        }
    }

    /// The bytes in this many slots.
    #[inline(always)]
    pub fn bytes(&self, slots: usize) -> Size {
        Size(self.size as usize * slots)
    }

    pub fn alignment(&self) -> usize {
        1 << (self.size | self.ruler.first | UNIT as u32).trailing_zeros()
    }
}

/// Tells with one multiplication whether an address in a tiny slab is a whole number of slots after
/// the first block. That includes the end of the last block, where no header is ever written.
///
/// `inverse` is just above 2^32 / size. Modulo 2^32, it takes the offsets of the blocks to at most
/// 2^16, and every other offset to at least 2^21.
#[derive(Clone, Copy)]
pub struct Ruler {
    inverse: u32,
    /// Offset of the first block in its slab.
    first: u32,
}

impl Ruler {
    pub const NOTHING: Self = Self { inverse: 0, first: 0 };

    #[inline(always)]
    pub fn is_on_boundary(&self, Address(address): Address) -> bool {
        let offset = ((address % UNIT) as u32).wrapping_sub(self.first);
        Self::is_whole(offset.wrapping_mul(self.inverse) as usize)
    }

    /// For an offset from a block, from which the next two functions tell the rest.
    #[inline(always)]
    pub fn product(&self, offset: usize) -> usize {
        offset.wrapping_mul(self.inverse as usize)
    }

    #[inline(always)]
    pub fn slot(product: usize) -> usize {
        product >> 32
    }

    /// Several products can be tested at once, joined with `|`.
    #[inline(always)]
    pub fn is_whole(product: usize) -> bool {
        (product as u32) < 1 << 20
    }
}

/// Steps of 16 bytes to 256, 32 to 512 and 64 to 1024, which wastes at most an eighth.
const fn tiny_size(step: usize) -> usize {
    match step {
        0..16 => 16 * (step + 1),
        16..24 => 32 * (step - 7),
        24..32 => 64 * (step - 15),
        // Room for TINY_MAX bytes, the header and the guard's canary.
        _ => 1056,
    }
}

static SHAPES: [Shape; BINS] = {
    let mut shapes = [Shape { size: 0, slots: 0, units: 0, class: 0, ruler: Ruler::NOTHING }; BINS];
    let mut index = TINY;
    while index < BINS {
        shapes[index] = match index {
            ..ALIGNED_TINY => Shape::new(tiny_size(index - TINY), MIN_ALIGN, 1),
            ALIGNED_TINY..MID => {
                let step = index - ALIGNED_TINY;
                let size = if step < 8 { 32 * (step + 1) } else { tiny_size(step + 8) };
                Shape::new(size, 1 << size.trailing_zeros(), 1)
            }
            MID..ALIGNED_MID => Shape::mid(step_size(index - MID) + LINE),
            _ => Shape::mid(step_size(index - ALIGNED_MID)),
        };
        index += 1;
    }
    assert!(shapes[ALIGNED_MID - 1].size as usize == MID_MAX);
    shapes
};

/// By the sixteens of bytes that a slot must have: four times the bin, which an address's scale of
/// eight turns into the offset of its stack. Not a static, so that other crates can fold it for a
/// constant size.
pub const TINY_BY_SIZE: &[u8; 67] = &{
    let mut table = [0; 67];
    let (mut index, mut step) = (0, 0);
    while index < table.len() {
        if tiny_size(step) < 16 * index {
            step += 1;
        }
        table[index] = 4 * (TINY + step) as u8;
        index += 1;
    }
    table
};

const FINEST_STEP: usize = step_size(1) - step_size(0);

/// By the last byte of a round size, in `FINEST_STEP`s. A load is quicker than a logarithm.
const MID_BY_SIZE: &[u8; MID_MAX / FINEST_STEP] = &{
    let mut table = [0; MID_MAX / FINEST_STEP];
    let (mut index, mut step) = (0, 0);
    while index < table.len() {
        if step_size(step) <= FINEST_STEP * index {
            step += 1;
        }
        table[index] = (MID + step) as u8;
        index += 1;
    }
    table
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tiny_request_fits_its_bin_and_class_and_wastes_at_most_an_eighth() {
        for size in 0..=TINY_MAX {
            let shape = Bin::tiny(size).shape();
            assert!(shape.size as usize > size);
            assert!(shape.size as usize - size <= (size / 8).max(16), "{size}");
            assert_eq!(shape.class, header::class_of(size));
        }
    }

    #[test]
    fn a_mid_request_fits_its_bin_and_wastes_at_most_a_quarter() {
        for size in TINY_MAX + 1..=MID_MAX {
            let slot = Bin::mid(size).shape().size as usize;
            assert!(slot >= size && slot - size <= size / 4, "{size}");
        }
    }

    #[test]
    fn an_aligned_request_gets_a_bin_that_is_aligned_and_big_enough() {
        for align in (5..=16).map(|log| 1 << log) {
            for size in (0..3000).chain((3000..=256 * KIB).step_by(61)) {
                let bin = Bin::aligned_tiny(size, align).or(Bin::aligned_mid(size, align)).unwrap();
                let slot = bin.shape().size as usize;
                assert!(bin.shape().alignment() >= align, "{size} at {align}");
                assert!(slot >= size + usize::from(bin.is_tiny()), "{size} at {align}");
                assert!(slot <= (size + align) * 5 / 4, "{size} at {align}");
            }
        }
    }

    #[test]
    fn only_the_start_of_a_block_passes_the_boundary_checks() {
        for bin in Bin::all() {
            let shape = bin.shape();
            let (first, size) = (shape.ruler.first as usize, shape.size as usize);
            let stride = if bin.is_tiny() { 1 } else { 16 };
            for address in (0..shape.units as usize * UNIT).step_by(stride) {
                let slot = address.checked_sub(first).filter(|offset| offset % size == 0);
                assert!(
                    !bin.is_tiny()
                        || shape.ruler.is_on_boundary(Address(address)) == slot.is_some()
                );
                let slot =
                    slot.map(|offset| offset / size).filter(|&slot| slot < shape.slots as usize);
                assert_eq!(shape.slot_at(address.wrapping_sub(first)), slot);
            }
        }
    }
}
