//! What other allocators' interfaces need to know about requests and blocks.

use super::{big, block::Block, general};
use crate::config::bins::{Bin, MAX_REQUEST};
use crate::config::misuse::Fault;
use crate::config::snapshot::snapshot;
use crate::os::address::{Address, Size};
use crate::os::foreign::Allocator;
use crate::pages::{WINDOW, big::usable_for};

/// The usable size of a new block of `size` bytes at a multiple of `align`, if there can be one.
/// Under guard pages it is the least that the block may get.
pub fn usable_size_for(size: usize, align: usize) -> Option<usize> {
    let snapshot = snapshot();
    (size | align < MAX_REQUEST).then(|| {
        match Bin::for_request(size, align, general::overhead(snapshot)) {
            _ if snapshot.explains_misuse() => size,
            Some(bin) if bin.is_tiny() && snapshot.guard => size,
            Some(bin) if bin.is_tiny() => bin.shape().size as usize - snapshot.header_len(),
            Some(bin) => bin.shape().size as usize,
            None => usable_for(Size(size), Size(align)).0,
        }
    })
}

/// Makes the block suit `size` bytes, if it can without moving.
///
/// # Safety
/// `pointer` is a live block, and the caller needs no more than `size` bytes of it.
pub unsafe fn resize_in_place(pointer: *mut u8, size: usize) {
    // SAFETY: the caller's promise. A block that needs more than a page's alignment never moves.
    unsafe {
        match Block::at(Address(pointer as usize), snapshot()) {
            Ok(Block::Big(block)) => drop(big::resize(block, size, MAX_REQUEST)),
            Ok(Block::Guarded(block)) => drop(block.resize(size)),
            _ => {}
        }
    }
}

/// Whether `address` lies in hakmem's heap, live or not. `other` is its likeliest owner otherwise.
#[inline]
pub fn owns(address: usize, other: &Allocator) -> bool {
    let is_outside = || {
        matches!(
            Block::at(Address(address), snapshot()),
            Ok(Block::Foreign(_)) | Err(Fault::Invalid)
        )
    };
    WINDOW.bin(Address(address)).is_some_and(|bin| bin != Bin::NONE)
        || address != 0 && !other.claims(address) && !is_outside()
}
