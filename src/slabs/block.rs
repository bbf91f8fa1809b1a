//! Free blocks as values. Whoever has one owns the block, and dropping one leaks it.

use crate::config::bins::Bin;
use crate::os::address::Address;

pub struct FreeBlock {
    bin: Bin,
    address: Address,
}

impl FreeBlock {
    /// # Safety
    /// `address` lies in a slab of `bin`, and the caller gives its block up. If it turns out not to
    /// start a block that was in use, that is reported when it reaches the slab.
    #[inline(always)]
    pub unsafe fn new(bin: Bin, address: Address) -> Self {
        Self { bin, address }
    }

    #[inline(always)]
    pub fn bin(&self) -> Bin {
        self.bin
    }

    #[inline(always)]
    pub fn address(&self) -> Address {
        self.address
    }

    #[inline(always)]
    pub fn into_address(self) -> Address {
        self.address
    }
}

/// Many free blocks of one bin.
pub struct Batch<'a> {
    pub(super) bin: Bin,
    pub(super) blocks: &'a mut [Address],
}

impl<'a> Batch<'a> {
    /// # Safety
    /// As for `FreeBlock::new`, for each address.
    pub unsafe fn new(bin: Bin, blocks: &'a mut [Address]) -> Self {
        Self { bin, blocks }
    }
}
