//! `hakmem_compact`: moves a block out of a sparse slab, so that the slab can become empty.

use super::block::{self, Block};
use super::{free::free, general, realloc::live_block};
use crate::cache::{Cache, stack::Lane};
use crate::config::snapshot::snapshot;
use crate::observe::counters::{FreePath, count_free};
use crate::observe::profile;
use crate::os::{address::Address, address::Size, c_library::keeping_errno};
use crate::pages::{big::Purpose, ledger::SAMPLED};
use crate::slabs::{block::FreeBlock, slab::Slab};
use crate::upkeep::ALLOCATOR;

/// Returns the block, or frees it and returns a copy in a fuller slab. The copy has the same usable
/// size, alignment and private heap. Null is returned as it is.
///
/// Call it for each block of a cache that has shrunk, and then [`trim`](crate::trim).
///
/// # Safety
/// `block` is null or a live block of hakmem's, which the caller gives up for the result.
pub unsafe fn compact(block: *mut u8) -> *mut u8 {
    let (old, snapshot, heaps) = (Address(block as usize), snapshot(), ALLOCATOR.heaps());
    let found = (!block.is_null()).then(|| live_block(block)).flatten();
    let Some(Block::InSlab { bin, usable }) = found else { return block };
    // SAFETY: the old block is a live one of `bin`, and the new one has the same size.
    let relocate = || unsafe {
        let slab = Slab::containing(old);
        let target = heaps.take_denser(slab)?;
        let new = keeping_errno(|| general::issue(target, usable, Purpose::Any, snapshot))?;
        block.copy_to_nonoverlapping(new.pointer(), usable);
        if slab.shard() == Some(SAMPLED) {
            profile::forget(old.0).inspect(|&sample| profile::restore(new.0, sample));
        }
        if snapshot.guards(bin) {
            free(block);
            return Some(new);
        }
        if snapshot.counts() && bin.is_tiny() {
            count_free(bin.shape().class, FreePath::Cold);
        }
        general::perturb(snapshot, old, usable, |byte| byte);
        block::retire(old, Lane::direct(bin, snapshot));
        // Not into a cache, from which the next `malloc` would put it back in use.
        heaps.give_to_any_slab(FreeBlock::new(bin, old));
        Some(new)
    };
    ALLOCATOR.slowly(Cache::current(), Size::ZERO, relocate).map_or(block, Address::pointer)
}
