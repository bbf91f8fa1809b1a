//! From an address that the program passed in to the live block that it names, or the fault.

use super::general::class_of;
use crate::cache::stack::{Lane, Stack};
use crate::config::bins::{Bin, UNIT};
use crate::config::header::{self, RETIRED};
use crate::config::misuse::Fault;
use crate::config::snapshot::{HeaderMode, Snapshot};
use crate::observe::guard;
use crate::os::foreign::ForeignBlock;
use crate::pages::{PAGES, WINDOW, heap::Place, segment::Unit};
use crate::slabs::{self, live::LiveByte, slab::Slab};
use core::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub enum Block {
    Tiny {
        bin: Bin,
        usable: usize,
    },
    Mid(Bin),
    /// Large or huge, of this length.
    Big(usize),
    Foreign(ForeignBlock),
}

/// Whether `address` is a live tiny block with a whole header. The header alone would not do,
/// since a block's contents can imitate one.
///
/// # Safety
/// `address` lies in a slab of the stack's bin, which is tiny.
#[inline(always)]
pub unsafe fn has_header(stack: &Stack, address: usize) -> bool {
    // SAFETY: the byte before a boundary is in the slab.
    stack.ruler.is_on_boundary(address) && unsafe { header::read(address) } == stack.header
}

/// Whether `address` passes the check of its bin's direct route.
///
/// # Safety
/// The window has `address` in the stack's bin.
#[inline(always)]
pub unsafe fn passes(stack: &Stack, lane: Lane, address: usize) -> bool {
    // SAFETY: the lane says which kind of bin it is.
    unsafe {
        match lane {
            Lane::FullHeader | Lane::LightHeader => has_header(stack, address),
            Lane::LiveByte => LiveByte::of(address).is_live(),
            Lane::NoHeader => true,
            Lane::Cold | Lane::Counted | Lane::Monolithic => false,
        }
    }
}

impl Block {
    /// The live block that starts at `address`. A freed one gives `Fault::DoubleFree`.
    #[inline(always)]
    pub fn at(address: usize, snapshot: &Snapshot) -> Result<Self, Fault> {
        let bin = match WINDOW.bin(address) {
            Some(bin) if bin != Bin::NONE => bin,
            _ => match locate(address) {
                Place::Marked(bin) => bin,
                place => return Self::outside_units(address, place),
            },
        };
        // SAFETY: the address lies in a unit that is marked with `bin`.
        unsafe {
            if bin.is_tiny() {
                check_tiny(address, bin, snapshot).map(|usable| Self::Tiny { bin, usable })
            } else if bin == Bin::LARGE {
                let units = Unit::containing(address).descriptor().units.load(Relaxed) as usize;
                address
                    .is_multiple_of(UNIT)
                    .then_some(Self::Big(units * UNIT))
                    .ok_or(Fault::Interior)
            } else if LiveByte::of(address).is_live() {
                Ok(Self::Mid(bin))
            } else {
                Err(Slab::containing(address)
                    .slot_at(address)
                    .map_or(Fault::Interior, |_| Fault::DoubleFree))
            }
        }
    }

    #[cold]
    fn outside_units(address: usize, place: Place) -> Result<Self, Fault> {
        match place {
            Place::Huge(len) => Ok(Self::Big(len)),
            Place::Interior => Err(Fault::Interior),
            Place::Freed => Err(Fault::DoubleFree),
            Place::Marked(_) | Place::Unknown => {
                ForeignBlock::recognise(address).map(Self::Foreign).ok_or(Fault::Invalid)
            }
        }
    }

    pub fn usable_size(self) -> usize {
        match self {
            Self::Tiny { usable, .. } | Self::Big(usable) => usable,
            Self::Mid(bin) => bin.shape().size as usize,
            Self::Foreign(block) => block.usable_size(),
        }
    }
}

#[cold]
fn locate(address: usize) -> Place {
    PAGES.lock().locate(address)
}

/// The usable size of the live tiny block at `address`.
///
/// # Safety
/// `address` lies in a slab of `bin`.
#[inline(always)]
unsafe fn check_tiny(address: usize, bin: Bin, snapshot: &Snapshot) -> Result<usize, Fault> {
    if bin.shape().slot_at((address % UNIT).wrapping_sub(bin.shape().first as usize)).is_none() {
        return Err(Fault::Interior);
    }
    // SAFETY: the address starts a block of `bin`.
    unsafe {
        let usable = match snapshot.guard {
            true => guard::Slot::of(address, bin).size()?,
            false => bin.shape().size as usize - snapshot.header_len(),
        };
        if snapshot.header == HeaderMode::Off {
            return Ok(usable);
        }
        match header::read(address) {
            byte if byte == header::for_class(class_of(snapshot, bin, usable)) => Ok(usable),
            // A trim may have zeroed a retired header.
            byte if byte == RETIRED || slabs::is_unused(address) => Err(Fault::DoubleFree),
            _ => Err(Fault::HeaderOverwritten),
        }
    }
}
