//! From an address that the program passed in to the live block that it names, or the fault.

use super::{general::class_of, guarded::Guarded};
use crate::cache::stack::Lane;
use crate::config::bins::{Bin, Ruler};
use crate::config::header::{self, RETIRED};
use crate::config::misuse::Fault;
use crate::config::snapshot::Snapshot;
use crate::observe::guard::blocks::Slot;
use crate::os::{address::Address, foreign::ForeignBlock};
use crate::pages::big::{Big, Place};
use crate::pages::{WINDOW, segment::Unit};
use crate::slabs::{live::LiveByte, slab::Slab};
use crate::upkeep::{ALLOCATOR, HEAP};

#[derive(Clone, Copy)]
pub enum Block {
    /// Tiny or mid.
    InSlab {
        bin: Bin,
        usable: usize,
    },
    /// Large or huge.
    Big(Big),
    Guarded(Guarded),
    Foreign(ForeignBlock),
}

/// The check of every path: whether `address` is a live block, as far as `lane` can tell. A header
/// alone would not do, since a block's contents can imitate one.
///
/// # Safety
/// Here and in `retire`, `address` lies in a slab of a bin that can have this lane and ruler.
#[inline(always)]
pub unsafe fn is_live(
    address: Address,
    lane: Lane,
    ruler: &Ruler,
    header: impl FnOnce() -> u8,
) -> bool {
    // SAFETY: the lane says which kind of bin it is, and the byte before a boundary is in the slab.
    unsafe {
        match lane {
            Lane::FullHeader | Lane::LightHeader => {
                ruler.is_on_boundary(address) && header::read(address) == header()
            }
            Lane::LiveByte => LiveByte::of(address).is_live(),
            Lane::NoHeader => true,
            Lane::Cold | Lane::Counted | Lane::Monolithic | Lane::Indirect => false,
        }
    }
}

/// Makes a live block fail that check, if the lane can.
///
/// # Safety
/// As for `is_live`, and the caller gives the block up.
#[inline(always)]
pub unsafe fn retire(address: Address, lane: Lane) {
    // SAFETY: the caller's promise.
    unsafe {
        match lane {
            Lane::FullHeader => header::write(address, RETIRED),
            Lane::LiveByte => LiveByte::of(address).set_freed(),
            _ => {}
        }
    }
}

impl Block {
    /// The live block that starts at `address`. A freed one gives `Fault::DoubleFree`.
    #[inline(always)]
    pub fn at(address: Address, snapshot: &Snapshot) -> Result<Self, Fault> {
        // SAFETY: the window and the page heap each say what the address's unit is marked with.
        unsafe {
            let place = match WINDOW.bin(address) {
                None | Some(Bin::NONE) => locate(address),
                Some(Bin::LARGE) => {
                    let unit = Unit::containing(address);
                    Place::in_marked_unit(address, unit, unit.bin())
                }
                Some(bin) => Place::Slab(bin),
            };
            match place {
                Place::Slab(bin) => Self::in_slab(address, bin, snapshot),
                Place::Big(block) if snapshot.guards_all() => {
                    Guarded::big(block).map(Self::Guarded)
                }
                Place::Big(block) => Ok(Self::Big(block)),
                _ => Self::elsewhere(address, place),
            }
        }
    }

    /// For an address that the page heap has no block at. It may remember an earlier one there.
    #[cold]
    fn elsewhere(address: Address, place: Place) -> Result<Self, Fault> {
        match (Guarded::fenced(address), place) {
            (Some(block), _) => block.map(Self::Guarded),
            (_, Place::Interior) => Err(Fault::Interior),
            (_, Place::Freed) => Err(Fault::DoubleFree),
            _ => ForeignBlock::recognise(address.0).map(Self::Foreign).ok_or(Fault::Invalid),
        }
    }

    /// # Safety
    /// `address` lies in a slab of `bin`.
    #[inline(always)]
    unsafe fn in_slab(address: Address, bin: Bin, snapshot: &Snapshot) -> Result<Self, Fault> {
        let (lane, shape) = (Lane::direct(bin, snapshot), bin.shape());
        // SAFETY: the caller's promise. The guard is asked only about the start of a slot.
        unsafe {
            let is_slot = || Slab::containing(address).slot_at(address).is_some();
            let usable = match lane {
                Lane::LiveByte if !snapshot.guards_all() => shape.size as usize,
                _ if (snapshot.guard || lane == Lane::NoHeader) && !is_slot() => {
                    return Err(Fault::Interior);
                }
                _ if snapshot.guard => Slot::in_slab(address, bin).size()?,
                _ => shape.size as usize - snapshot.header_len(),
            };
            if is_live(address, lane, &shape.ruler, || {
                header::for_class(class_of(snapshot, bin, usable))
            }) {
                Ok(Self::InSlab { bin, usable })
            } else if !is_slot() {
                Err(Fault::Interior)
            // A purge may have zeroed a retired header.
            } else if !bin.is_tiny()
                || header::read(address) == RETIRED
                || ALLOCATOR.heaps().is_unused(address)
            {
                Err(Fault::DoubleFree)
            } else {
                Err(Fault::HeaderOverwritten)
            }
        }
    }

    /// The page heap's block, if it is one.
    pub fn big(self) -> Option<Big> {
        match self {
            Self::Big(block) | Self::Guarded(Guarded::Big { block, .. }) => Some(block),
            _ => None,
        }
    }

    pub fn usable_size(self) -> usize {
        match self {
            Self::InSlab { usable, .. } => usable,
            Self::Big(block) => block.usable_size().0,
            Self::Guarded(block) => block.size(),
            Self::Foreign(block) => block.usable_size(),
        }
    }
}

#[cold]
fn locate(address: Address) -> Place {
    HEAP.pages.locate(address)
}
