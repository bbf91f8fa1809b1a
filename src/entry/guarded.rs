//! Where the general paths turn to the guard and to guard pages.

use super::{big, block, heaps, routed::release};
use crate::cache::stack::Lane;
use crate::config::bins::{Bin, MAX_REQUEST};
use crate::config::misuse::Fault;
use crate::config::snapshot::{Route, Snapshot, snapshot};
use crate::observe::guard::blocks::{self, Slot};
use crate::observe::guard::fenced::{self, Fenced};
use crate::observe::{guard::OVERHEAD, profile};
use crate::os::{address::Address, c_library::set_errno};
use crate::pages::big::{Big, Place, Purpose};
use crate::slabs::block::FreeBlock;
use crate::upkeep::{ALLOCATOR, HEAP};

/// A live block outside the slabs, whose canary is whole.
#[derive(Clone, Copy)]
pub enum Guarded {
    Big { block: Big, size: usize },
    Fenced(Fenced),
}

/// The bytes to take for a block that is not tiny. One that grows gets room to grow again.
#[inline(always)]
pub fn padded(snapshot: &Snapshot, size: usize, purpose: Purpose) -> usize {
    match purpose {
        _ if !snapshot.guards_all() => size,
        Purpose::Growing => size + size / 8 + OVERHEAD,
        _ => size + OVERHEAD,
    }
}

/// Guards a new block of `size` bytes. Without memory for that, it frees the block and returns null.
///
/// # Safety
/// `block` has just been taken from `bin`, and has room for a canary.
#[cold]
#[inline(never)]
pub unsafe extern "C" fn arm_guard(block: Address, bin: Bin, size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe {
        if Slot::in_slab(block, bin).arm(size).is_some() {
            return block.pointer();
        }
        block::retire(block, Lane::direct(bin, snapshot()));
        ALLOCATOR.heaps().give_to_any_slab(FreeBlock::new(bin, block));
    }
    set_errno(libc::ENOMEM);
    core::ptr::null_mut()
}

/// The same for a large or huge block.
///
/// # Safety
/// As for `arm_guard`.
#[cold]
pub unsafe fn arm_big(address: Address, size: usize) -> Option<Address> {
    let Place::Big(block) = HEAP.pages.locate(address) else { return None };
    // SAFETY: the caller's promise.
    unsafe {
        let armed = Slot::of_big(block).arm(size).map(|()| address);
        if armed.is_none() {
            big::free(block);
        }
        armed
    }
}

/// # Safety
/// `address` is a guarded block of `bin` that has just been freed.
#[cold]
#[inline(never)]
pub unsafe fn quarantine(address: Address, bin: Bin, route: Route) {
    // SAFETY: the caller's promise.
    unsafe { Slot::in_slab(address, bin) }.hold(|block| release(block, route, snapshot()));
}

/// Lets every freed block go, for a request that has failed. Returns whether there were any.
#[cold]
pub fn make_room() -> bool {
    // SAFETY: the quarantine gives the block up.
    let release_big = |block| unsafe { big::free(block) };
    blocks::release_all(|block| release(block, Route::Cached, snapshot()), release_big)
        | fenced::release_all()
}

/// Gives a guarded block of `usable` bytes its new size, if it can stay where it is.
#[cold]
pub fn resize(slot: Slot, usable: usize, size: usize) -> Option<()> {
    if size == usable { Some(()) } else { slot.suits(size).then(|| slot.arm(size))? }
}

impl Guarded {
    /// # Safety
    /// The page heap has the block as live.
    #[cold]
    pub unsafe fn big(block: Big) -> Result<Self, Fault> {
        // SAFETY: the caller's promise.
        unsafe { Slot::of_big(block) }.size().map(|size| Self::Big { block, size })
    }

    /// `None` unless `address` is in the mapping of a fenced block.
    #[cold]
    pub fn fenced(address: Address) -> Option<Result<Self, Fault>> {
        Some(Fenced::at(address)?.map(Self::Fenced))
    }

    pub fn size(self) -> usize {
        match self {
            Self::Big { size, .. } => size,
            Self::Fenced(block) => block.size(),
        }
    }

    /// Gives the block a new size, if it can stay where it is.
    ///
    /// # Safety
    /// The caller needs no more than `new_size` bytes of the block.
    #[cold]
    pub unsafe fn resize(self, new_size: usize) -> Option<()> {
        let Self::Big { block, size } = self else { return None };
        // SAFETY: the block is live. One that needs more than a page's alignment never moves.
        unsafe {
            resize(Slot::of_big(block), size, new_size).or_else(|| {
                let address = big::resize(block, new_size.checked_add(OVERHEAD)?, MAX_REQUEST)?;
                arm_big(address, new_size).map(drop)
            })
        }
    }

    /// # Safety
    /// The caller gives the block up.
    #[cold]
    #[inline(never)]
    pub unsafe fn free(self) {
        // SAFETY: the caller's promise, which passes to the quarantine.
        unsafe {
            match self {
                Self::Big { block, .. } => {
                    profile::forget(block.address().0);
                    heaps::disown(block);
                    blocks::hold_big(block, |block| big::free(block));
                }
                Self::Fenced(block) => {
                    profile::forget(block.address().0);
                    block.free();
                }
            }
        }
    }
}
