//! The byte before a tiny block.

use crate::os::address::Address;

pub const HEADER_MAGIC: u8 = 0xA0;
pub const HEADER_CLASS_MASK: u8 = 0x0F;
/// What `free` leaves in the header. No live header has this value.
pub const RETIRED: u8 = 0xDD;

pub const CLASSES: usize = 8;
/// The class with the ULTRA route.
pub const C7: u8 = 7;

/// The class of a tiny request.
pub const fn class_of(size: usize) -> u8 {
    match size {
        ..64 => (size / 16) as u8,
        64..512 => size.ilog2() as u8 - 2,
        _ => C7,
    }
}

pub const fn for_class(class: u8) -> u8 {
    HEADER_MAGIC | class & HEADER_CLASS_MASK
}

/// # Safety
/// `block` is the address of a block in a tiny slab.
#[inline(always)]
pub unsafe fn read(block: Address) -> u8 {
    // SAFETY: the byte before such a block is in the same slab.
    unsafe { *block.pointer().sub(1) }
}

/// # Safety
/// `block` is a tiny block that the caller owns, and the header mode is not OFF.
#[inline(always)]
pub unsafe fn write(block: Address, value: u8) {
    // SAFETY: the byte before such a block is the first of its slot.
    unsafe { *block.pointer().sub(1) = value };
}
