//! Large blocks, which are runs, and what they share with huge ones.

use super::directory::Entry;
use super::runs::{Request, Usage};
use super::segment::{Run, Unit, Units};
use super::stagger::{is_staggered, margin, room_for};
use super::trust::{Doubtful, EDGE};
use super::{Host, Pages};
use crate::config::bins::{Bin, UNIT};
use crate::os::address::{Address, Size, Span};
use crate::os::{memory::Advice, process::scramble};
use core::sync::atomic::Ordering::Relaxed;

/// The most that a large block's size or alignment can be.
pub const LARGE_MAX: Size = Size::mib(16);
/// From here, a growing block gets a mapping of its own, so that it is never copied again.
const REMAP_FROM: Size = Size::mib(8);
/// Below this, clearing costs little more than finding out whether it is needed.
const PROBED_FROM: Size = Size::mib(1);

/// What is known about the use of a new block.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Purpose {
    Any,
    Zeroed,
    /// It replaces one that `realloc` could not grow in place.
    Growing,
}

/// Where a large or huge block is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Big {
    Large(Unit),
    Huge(Entry),
}

/// What an address is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// Somewhere in a slab of this bin.
    Slab(Bin),
    /// The start of a live block.
    Big(Big),
    Interior,
    Freed,
    Unknown,
}

fn is_huge(size: Size, align: Size, purpose: Purpose) -> bool {
    size.max(align) > LARGE_MAX || purpose == Purpose::Growing && size >= REMAP_FROM
}

/// The usable size that a new large or huge block gets.
pub fn usable_for(size: Size, align: Size) -> Size {
    let step = if is_huge(size, align, Purpose::Any) { super::segment::EXTENT } else { Size(UNIT) };
    room_for(size, align).round_up(step) - margin(is_staggered(align))
}

impl Big {
    #[inline]
    pub fn address(self) -> Address {
        match self {
            Self::Large(unit) => unit.first_block(),
            Self::Huge(entry) => entry.block,
        }
    }

    /// The length of its run or mapping.
    #[inline]
    pub fn len(self) -> Size {
        match self {
            Self::Large(unit) => Units(unit.descriptor().units.load(Relaxed).into()).size(),
            Self::Huge(entry) => entry.len,
        }
    }

    #[inline]
    pub(super) fn margin(self) -> Size {
        margin(!self.address().is_aligned(Size::kib(4)))
    }

    #[inline]
    pub fn usable_size(self) -> Size {
        self.len() - self.margin()
    }
}

impl Place {
    /// `address` lies in `unit`, which is marked with `bin`.
    #[inline]
    pub fn in_marked_unit(address: Address, unit: Unit, bin: Bin) -> Self {
        match bin {
            Bin::LARGE if address == unit.first_block() => Self::Big(Big::Large(unit)),
            Bin::LARGE => Self::Interior,
            Bin::NONE => Self::Freed,
            _ => Self::Slab(bin),
        }
    }
}

impl<H: Host> Pages<H> {
    /// Takes a lock only for an address that is in the heap and is not a block.
    pub fn locate(&self, address: Address) -> Place {
        let in_mapping = self.directory.near(address).filter(|entry| entry.block == address);
        if let Some(entry) = in_mapping.filter(|entry| entry.len > Size::ZERO) {
            return Place::Big(Big::Huge(entry));
        }
        if self.directory.is_in_segment(address) {
            // SAFETY: the directory says so.
            let unit = unsafe { Unit::containing(address) };
            if unit.bin() != Bin::NONE {
                return Place::in_marked_unit(address, unit, unit.bin());
            }
            let segment = unit.segment();
            let mut arena = self.arena(segment.head().arena);
            let occupancy = arena.occupancy(&segment);
            // A unit that is out for a system call still has the bits of a free one.
            if occupancy.free.or(&occupancy.dirty).contains(unit.index()) {
                return Place::Freed;
            } else if !occupancy.unmapped.contains(unit.index()) {
                return Place::Interior;
            }
        }
        self.locate_among_mappings(address, in_mapping.is_some())
    }

    /// A large or huge block at a multiple of `align`, which is a power of two.
    #[inline]
    pub fn take_big(&self, shard: usize, size: Size, align: Size, purpose: Purpose) -> Option<Big> {
        let (home, staggered) = (self.arena_of(shard), is_staggered(align));
        let usage = match purpose {
            // The gaps between such blocks are never touched.
            _ if align > size => Usage::Sparse,
            Purpose::Growing => Usage::Dense,
            _ => Usage::Doubtful(Doubtful { size, zeroed: purpose == Purpose::Zeroed }),
        };
        let (block, written) = if is_huge(size, align, purpose) {
            let (entry, written) = self.take_huge(home, size, align, usage)?;
            (Big::Huge(entry), written)
        } else {
            let needed = room_for(size, align);
            let grows = purpose == Purpose::Growing && align.0 <= UNIT;
            let request = Request {
                units: Units::covering(needed),
                align: Units::covering(align),
                usage,
                grows,
            };
            let usable = request.units.size() - margin(staggered);
            let taken =
                self.take_run(home, request, |arena| self.issue(&arena.account.big, usable))?;
            let (unit, descriptor) = (taken.run.first(), taken.run.first().descriptor());
            descriptor.units.store(request.units.0 as u16, Relaxed);
            let account = &self.ledger.arenas[unit.segment().head().arena];
            descriptor.first.store(account.starts.take(taken.ordinal, staggered).0 as u16, Relaxed);
            self.mark(unit, Bin::LARGE, true);
            let used = unit.first_block()..unit.first_block() + size;
            self.nominate(home, usage, used, &taken.written, taken.backing);
            (Big::Large(unit), taken.written)
        };
        if purpose == Purpose::Zeroed {
            // SAFETY: the range is in the new block's run or mapping.
            self.zero(block, unsafe { Span::claim(written) });
        }
        Some(block)
    }

    /// # Safety
    /// The block is live, and the caller gives it up.
    #[inline]
    pub unsafe fn give_big(&self, block: Big) {
        let usable = block.usable_size();
        // SAFETY: the caller's promise.
        unsafe {
            match block {
                Big::Large(unit) => {
                    self.ledger.arenas[unit.segment().head().arena].starts.give(block.address());
                    self.mark(unit, Bin::NONE, true);
                    let run = Run::claim(unit, Units::covering(block.len()));
                    self.give_run(run, false, |arena| arena.account.big.bytes.subtract(usable));
                }
                Big::Huge(entry) => {
                    self.ledger.arenas[entry.arena].starts.give(entry.block);
                    self.give_huge(entry)
                }
            }
        }
    }

    /// Resizes a block without copying. Only if it `may_move` can it lose its alignment.
    ///
    /// # Safety
    /// The block is live and the caller's, who gives it up for the result.
    pub unsafe fn resize_big(&self, block: Big, size: Size, may_move: bool) -> Option<Big> {
        let (unit, needed) = match (block, size + block.margin()) {
            (Big::Large(unit), needed) if size <= LARGE_MAX => (unit, Units::covering(needed)),
            // SAFETY: the caller's promise.
            (Big::Huge(entry), needed) if size >= REMAP_FROM => unsafe {
                return self.resize_huge(entry, needed, may_move).map(Big::Huge);
            },
            _ => return None,
        };
        let units = Units::covering(block.len());
        let change = Units(needed.0.abs_diff(units.0));
        if needed > units {
            let last = unit.offset(units.0 as isize - 1);
            self.extend_run(last, change, &|arena| self.issue(&arena.account.big, change.size()))?;
        }
        unit.descriptor().units.store(needed.0 as u16, Relaxed);
        if needed < units {
            // SAFETY: the caller's promise, and the block no longer has these units.
            let tail = unsafe { Run::claim(unit.offset(needed.0 as isize), change) };
            self.give_run(tail, false, |arena| arena.account.big.bytes.subtract(change.size()));
        }
        Some(block)
    }

    /// Zeroes whole pages of a block. Where the last user neither read nor wrote most pages, the
    /// next is probably the same code, and handing them back beats writing to each.
    ///
    /// On a huge page all are present, so the middle is believed only if an end was used too.
    fn zero(&self, block: Big, mut middle: Span) {
        const SAMPLES: usize = 4;
        if middle.len() < PROBED_FROM {
            return self.host.clear(&mut middle);
        }
        let seed = self.host.fine_time().subsec_nanos() as usize;
        let was_used = |part: &Span| {
            let offset = |sample| {
                (part.len() * sample + Size(scramble(seed + sample) % part.len().0)) / SAMPLES
            };
            let answers = (0..SAMPLES).map(|sample| self.host.is_present(part, offset(sample)));
            part.len() > Size::ZERO
                && answers.filter(|&present| !present).nth(SAMPLES / 2).is_none()
        };
        let [head, tail] = [middle.split_front(EDGE), middle.split_back(EDGE)];
        let ends = [&head, &tail].map(was_used);
        let used = [ends[0], ends.contains(&true) && was_used(&middle), ends[1]];
        for (mut part, used) in [head, middle, tail].into_iter().zip(used) {
            let purge = |part: &mut Span| match block {
                Big::Large(first) => self.purge_in_run(first, part),
                Big::Huge(_) => {
                    self.host.advise(part.range(), Advice::Small);
                    self.host.purge(part)
                }
            };
            if part.len() > Size::ZERO && (used || !purge(&mut part)) {
                self.host.clear(&mut part);
            }
        }
    }
}
