//! The guard: a canary after each live block, and a quarantine for freed ones.
//!
//! A freed block in a slab is filled with poison. A free tiny slot is all poison, from the moment
//! that its slab is made. A freed large or huge block is made inaccessible instead.

use super::records::Record;
use super::report::{Evidence, Witness, explain};
use super::{OVERHEAD, fill::Fill, quarantine::Quarantine, traces};
use crate::config::bins::Bin;
use crate::config::misuse::{self, Fault};
use crate::config::snapshot::snapshot;
use crate::os::address::{Address, Size, Span};
use crate::os::memory::{Kernel, Linux, MIB, page_size};
use crate::os::protection;
use crate::pages::big::{Big, LARGE_MAX, Place};
use crate::slabs::block::FreeBlock;
use crate::upkeep::HEAP;
use core::ops::Range;

/// How many blocks of each kind are held back, and how many bytes. Tiny ones come to 4 MiB at most.
const TINY_BLOCKS: usize = 4096;
const MID_BOUNDS: (usize, usize) = (4096, 16 * MIB);
/// Each may cost two mappings. A huge one gives its pages back, and counts as `LARGE_MAX`.
const BIG_BOUNDS: (usize, usize) = (128, 64 * MIB);

/// Their words are addresses, with a slab's bin in the top byte.
static TINY: Quarantine<TINY_BLOCKS> = Quarantine::new();
static MID: Quarantine<{ MID_BOUNDS.0 }> = Quarantine::new();
static BIG: Quarantine<{ BIG_BOUNDS.0 }> = Quarantine::new();

/// The memory that a block lies at the start of.
#[derive(Clone, Copy)]
pub struct Slot {
    address: Address,
    /// `Bin::LARGE` for a large or huge block.
    bin: Bin,
    room: usize,
}

impl Slot {
    /// # Safety
    /// `address` starts a block of `bin`. Here and below, no other thread is using the block.
    #[inline]
    pub unsafe fn in_slab(address: Address, bin: Bin) -> Self {
        let header = if bin.is_tiny() { snapshot().header_len() } else { 0 };
        Self { address, bin, room: bin.shape().size as usize - header }
    }

    /// # Safety
    /// The page heap has the block as live.
    pub unsafe fn of_big(block: Big) -> Self {
        Self { address: block.address(), bin: Bin::LARGE, room: block.usable_size().0 }
    }

    /// Prepares the slot for a new block of `size` bytes, unless there is no memory for its record.
    #[inline(always)]
    pub fn arm(self, size: usize) -> Option<()> {
        if self.bin.is_tiny() {
            self.verify_poison();
        }
        Record::begin(self.address, self.bin, size, traces::here())?;
        // SAFETY: the bytes are in the slot, and not in the block.
        unsafe { Fill::canary(self.address, size, self.room).write() };
        Some(())
    }

    /// Whether a block may stay here with a new size. A tiny one always moves, which shows stale
    /// pointers, but others would then take quadratic time to grow.
    pub fn suits(self, size: usize) -> bool {
        !self.bin.is_tiny() && (self.room / 2..=self.room - OVERHEAD).contains(&size)
    }

    /// The size of the live block in this slot, if its canary is whole.
    #[inline]
    pub fn size(self) -> Result<usize, Fault> {
        let size =
            Record::of(self.address).filter(|it| it.is_live()).ok_or(Fault::DoubleFree)?.size();
        self.overrun(size).map_or(Ok(size), |_| Err(Fault::Overrun))
    }

    #[inline]
    pub(super) fn overrun(self, size: usize) -> Option<isize> {
        // SAFETY: as in `arm`.
        unsafe { Fill::canary(self.address, size, self.room).damage() }
    }

    /// Reports a free slot that has been written to, and poisons it again.
    #[inline]
    fn verify_poison(self) {
        let poison = Fill::poison(self.address, self.room);
        // SAFETY: the slot is free.
        unsafe {
            if let Some(offset) = poison.damage() {
                // First, because a crash handler may come by this slot.
                poison.write();
                let evidence =
                    Record::of(self.address).map(|it| Evidence::of(self.address, it, offset));
                explain(Fault::WriteAfterFree, self.address, evidence, Witness::None);
                misuse::conclude();
            }
        }
    }

    /// Notes where a block of a slab was freed, and poisons it.
    #[inline(always)]
    pub fn bury(self) {
        Record::of(self.address).inspect(|record| record.end(traces::here()));
        // SAFETY: the block is free.
        unsafe { Fill::poison(self.address, self.room).write() };
    }

    /// Holds a freed block of a slab back, and passes those whose time is up to `release`.
    #[inline(always)]
    pub fn hold(self, release: impl Fn(FreeBlock)) {
        self.bury();
        let word = self.address.0 | self.bin.index() << 56;
        if self.bin.is_tiny() {
            Address(TINY.upcoming() << 8 >> 8).prefetch();
            TINY.exchange(word, TINY_BLOCKS).map(|word| let_go(word, release));
        } else {
            MID.hold((word, self.room), MID_BOUNDS, |word| let_go(word, &release));
        }
    }

    #[inline]
    fn from_word(word: usize) -> Self {
        // SAFETY: `hold` made the word.
        unsafe { Self::in_slab(Address(word << 8 >> 8), Bin::from_byte((word >> 56) as u8)) }
    }
}

#[inline]
fn let_go(word: usize, release: impl Fn(FreeBlock)) -> usize {
    let slot = Slot::from_word(word);
    slot.verify_poison();
    // SAFETY: the quarantine has given the block up.
    release(unsafe { FreeBlock::new(slot.bin, slot.address) });
    slot.room
}

/// The pages of a block, which it shares with no other.
fn pages_of(block: Big) -> Range<Address> {
    let page = Size(page_size());
    block.address().round_down(page)..(block.address() + block.usable_size()).round_up(page)
}

fn big_at(word: usize) -> Option<Big> {
    if let Place::Big(block) = HEAP.pages.locate(Address(word)) { Some(block) } else { None }
}

/// Like `Slot::hold`, for a large or huge block.
///
/// # Safety
/// The block is live, and the caller gives it up.
#[inline(always)]
pub unsafe fn hold_big(block: Big, release: impl Fn(Big)) {
    Record::of(block.address()).inspect(|record| record.end(traces::here()));
    // SAFETY: the caller's promise.
    unsafe {
        if block.len() > LARGE_MAX && matches!(block, Big::Huge(_)) {
            Linux.purge(&mut Span::claim(pages_of(block)));
        }
        protection::set_open(pages_of(block), false);
    }
    let bytes = block.len().min(LARGE_MAX).0;
    BIG.hold((block.address().0, bytes), BIG_BOUNDS, |word| let_big_go(word, &release));
}

fn let_big_go(word: usize, release: impl Fn(Big)) -> usize {
    let Some(block) = big_at(word) else { return 0 };
    let bytes = block.len().min(LARGE_MAX).0;
    // SAFETY: the quarantine has given the block up. If it cannot be opened, it is lost.
    if unsafe { protection::set_open(pages_of(block), true) } {
        release(block);
    }
    bytes
}

/// Empties the quarantine, and returns whether it held anything.
#[cold]
pub fn release_all(release: impl Fn(FreeBlock), release_big: impl Fn(Big)) -> bool {
    (TINY.take_all().map(|word| let_go(word, &release)).sum::<usize>() > 0)
        | MID.drain(|word| let_go(word, &release))
        | BIG.drain(|word| let_big_go(word, &release_big))
}

/// Checks the poison of the blocks that are still held, which stay lost.
pub fn verify_at_exit() {
    TINY.take_all().chain(MID.take_all()).for_each(|word| Slot::from_word(word).verify_poison());
}

/// The bin of each block of a slab that is held back.
pub fn held_in_slabs() -> impl Iterator<Item = Bin> {
    TINY.iter().chain(MID.iter()).map(|word| Slot::from_word(word).bin)
}

pub fn held_big() -> impl Iterator<Item = Big> {
    BIG.iter().filter_map(big_at)
}

/// The large or huge block in the quarantine that `address` is in, or just past. For a signal handler.
pub(super) fn closed_around(address: Address) -> Option<Address> {
    let page = Size(page_size());
    for block in BIG.iter().map(Address) {
        let Some(record) = Record::of(block) else { continue };
        let end = (block + Size(record.size() + OVERHEAD)).round_up(page);
        if block.round_down(page) <= address && address < end {
            return Some(block);
        }
    }
    None
}

/// What is known of the block that a call with `address` is about.
pub(super) fn evidence(fault: Fault, address: Address) -> Option<Evidence> {
    /// Further into a block, a pointer gets no explanation.
    const REACH: Size = Size::mib(1024);
    let at_start = Record::of(address).filter(|_| fault != Fault::Interior);
    let (block, record) =
        at_start.map(|it| (address, it)).or_else(|| Record::around(address, REACH))?;
    // SAFETY: only a live block's canary is found damaged.
    let overrun = || unsafe {
        match HEAP.pages.locate(block) {
            Place::Slab(bin) => Slot::in_slab(block, bin).overrun(record.size()),
            Place::Big(big) => Slot::of_big(big).overrun(record.size()),
            _ => None,
        }
    };
    let offset = match fault {
        Fault::Overrun => overrun()?,
        Fault::HeaderOverwritten => -1,
        _ => (address - block).0 as isize,
    };
    Some(Evidence::of(block, record, offset))
}
