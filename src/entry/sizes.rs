//! What other allocators' interfaces need to know about requests and blocks.

use super::{big, block::Block, general};
use crate::config::bins::{Bin, MAX_REQUEST, UNIT};
use crate::config::misuse::Fault;
use crate::config::snapshot::snapshot;
use crate::os::foreign::Allocator;
use crate::pages::{WINDOW, heap::LARGE_MAX, huge};

/// The usable size of a new block of `size` bytes at a multiple of `align`, if there can be one.
pub fn usable_size_for(size: usize, align: usize) -> Option<usize> {
    let snapshot = snapshot();
    (size | align < MAX_REQUEST).then(|| match general::bin_for(snapshot, size, align) {
        Some(bin) if bin.is_tiny() && snapshot.guard => size,
        Some(bin) if bin.is_tiny() => bin.shape().size as usize - snapshot.header_len(),
        Some(bin) => bin.shape().size as usize,
        None if size.max(align) > LARGE_MAX => huge::length_for(size),
        None => size.max(1).next_multiple_of(UNIT),
    })
}

/// Makes the block suit `size` bytes, if it can without moving.
///
/// # Safety
/// `pointer` is a live block, and the caller needs no more than `size` bytes of it.
pub unsafe fn resize_in_place(pointer: *mut u8, size: usize) {
    if let Ok(Block::Big(len)) = Block::at(pointer as usize, snapshot()) {
        // Only a block that needs no more than a page's alignment is ever moved.
        big::resize(pointer, len, size, MAX_REQUEST);
    }
}

/// Whether `address` lies in hakmem's heap, live or not. `other` is its likeliest owner otherwise.
#[inline]
pub fn owns(address: usize, other: &Allocator) -> bool {
    let is_outside =
        || matches!(Block::at(address, snapshot()), Ok(Block::Foreign(_)) | Err(Fault::Invalid));
    WINDOW.bin(address).is_some_and(|bin| bin != Bin::NONE)
        || address != 0 && !other.claims(address) && !is_outside()
}
