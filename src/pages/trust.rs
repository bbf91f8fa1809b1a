//! Huge pages on evidence.
//!
//! A huge page makes a block that is filled several times cheaper to fault in, and one that is
//! hardly touched many times bigger. So each size of block earns them: one fresh block is kept as
//! a *witness*, and if it turns out to have been used, the next few get huge pages.

use crate::config::bins::UNIT;
use crate::os::address::{Address, Size};
use crate::os::memory::{Kernel, Presence, page_size};
use crate::os::process::scramble;
use core::ops::Range;

/// Stacks and reserved vectors are used from one end. With small pages for this much of either
/// end, huge ones between them at most double what such a block takes.
pub const EDGE: Size = Size::mib(2);
/// A byte of each smaller slot brings in a quarter of its pages anyway.
pub const DOUBTFUL_FROM: Size = Size::kib(16);
/// What a process gets with no evidence. Most that fill their blocks never see a small page.
pub const BENEFIT: Size = Size::mib(16);
/// The most that one witness vouches for.
const LONGEST_STEP: Size = Size::mib(8);
/// A block with huge pages in its middle costs three mappings, so few get them unproven.
const UNPROVEN_MIDDLES: u32 = 16;
/// A zeroed block this big is usually a table that is written here and there.
const SPARSE_FROM: Size = Size::mib(256);
const CLASSES: usize = 18;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backing {
    Huge,
    /// Huge pages, except within `EDGE` of either end.
    Middle,
    Small,
}

/// Blocks of which it is not known how much they will be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Doubtful {
    pub size: Size,
    pub zeroed: bool,
}

#[derive(Clone, Copy)]
pub struct Witness {
    blocks: Doubtful,
    start: Address,
    len: Size,
    /// Only then does it mean something that a page is present.
    on_small_pages: bool,
}

#[derive(Clone, Copy)]
struct Class {
    credit: Size,
    step: Size,
    /// Blocks since the last good witness, and how many of them there will be at the next look.
    unproven: u32,
    next_look: u32,
    /// There is none if it is empty. An `Option` would not be all zeros, and cost file space.
    witness: Witness,
}

impl Class {
    fn take_witness_if(&mut self, wanted: impl Fn(&Witness) -> bool) -> Option<Witness> {
        let is_taken = self.witness.len > Size::ZERO && wanted(&self.witness);
        is_taken.then(|| core::mem::replace(&mut self.witness, Witness::NONE))
    }
}

pub struct Trust([[Class; CLASSES]; 2]);

/// What huge pages could waste on a block of this length.
pub fn risk(len: Size) -> Size {
    len.min(EDGE * 2)
}

impl Trust {
    pub const fn new() -> Self {
        let (credit, step) = (Size::ZERO, Size::ZERO);
        Self(
            [[Class { credit, step, unproven: 0, next_look: 0, witness: Witness::NONE }; CLASSES];
                2],
        )
    }

    fn class(&mut self, blocks: Doubtful) -> &mut Class {
        let doublings = (blocks.size.0 / DOUBTFUL_FROM.0).max(1).ilog2() as usize;
        &mut self.0[usize::from(blocks.zeroed)][doublings.min(CLASSES - 1)]
    }

    /// The witness to look at before `len` more bytes are granted, if it is time.
    pub fn take_witness(&mut self, blocks: Doubtful, len: Size) -> Option<Witness> {
        let class = self.class(blocks);
        let is_time = class.credit < risk(len) && class.unproven >= class.next_look;
        class.take_witness_if(|_| is_time)
    }

    /// A witness that overlaps `range`, whose pages are about to go, and the evidence with them.
    pub fn take_witness_in(&mut self, range: &Range<Address>) -> Option<Witness> {
        let overlaps = |it: &Witness| it.start < range.end && range.start < it.start + it.len;
        self.0.as_flattened_mut().iter_mut().find_map(|class| class.take_witness_if(overlaps))
    }

    pub fn learn(&mut self, Witness { blocks, .. }: Witness, was_used: bool) {
        let class = self.class(blocks);
        if was_used {
            class.step = (class.step * 2).clamp(EDGE * 2, LONGEST_STEP);
            (class.credit, class.unproven) = (class.step, 0);
        } else {
            class.step = Size::ZERO;
        }
        // Looking takes microseconds, so it gets rarer while it shows nothing.
        let longest_wait = (LONGEST_STEP.0 / blocks.size.0.max(UNIT)).max(4);
        class.next_look = class.unproven + (class.unproven / 8).min(longest_wait as u32);
    }

    /// `take_benefit` draws on the process's `BENEFIT`, and says whether there was enough.
    pub fn grant(
        &mut self,
        blocks: Doubtful,
        len: Size,
        take_benefit: impl FnOnce() -> bool,
    ) -> Backing {
        let class = self.class(blocks);
        if class.credit >= risk(len) {
            class.credit -= risk(len);
            return Backing::Huge;
        }
        class.unproven = class.unproven.saturating_add(1).min(u32::MAX / 2);
        match blocks {
            // `calloc` needs small pages to tell whether clearing the block again would be waste.
            Doubtful { zeroed: false, .. } if take_benefit() => Backing::Huge,
            Doubtful { zeroed: true, size } if size >= SPARSE_FROM => Backing::Small,
            _ if class.unproven <= UNPROVEN_MIDDLES => Backing::Middle,
            _ => Backing::Small,
        }
    }

    /// Offers fresh memory as the next witness.
    pub fn nominate(&mut self, blocks: Doubtful, range: Range<Address>, backing: Backing) {
        let (len, on_small_pages) = (range.end - range.start, backing != Backing::Huge);
        let witness = &mut self.class(blocks).witness;
        if witness.len == Size::ZERO && len.0 >= UNIT {
            *witness = Witness { blocks, start: range.start, len, on_small_pages };
        }
    }
}

impl Witness {
    const NONE: Self = Self {
        blocks: Doubtful { size: Size::ZERO, zeroed: false },
        start: Address(0),
        len: Size::ZERO,
        on_small_pages: false,
    };

    /// Whether three quarters of a sample of the pages at its ends have been touched. It may have
    /// been freed or protected since.
    pub fn was_used(self, kernel: &impl Kernel) -> bool {
        const SAMPLES: usize = 8;
        let page = page_size();
        let (pages, skipped) =
            (risk(self.len).0 / page, Size((self.len - risk(self.len)).0 & !(page - 1)));
        let is_untouched = |&sample: &usize| {
            let chance = scramble(self.start.0 / UNIT * SAMPLES + sample) % pages.max(1);
            let offset = Size((sample * pages + chance) / SAMPLES * page);
            let word =
                self.start + offset + if 2 * sample < SAMPLES { Size::ZERO } else { skipped };
            match kernel.inspect(word) {
                Presence::Written => false,
                Presence::Present => !self.on_small_pages,
                Presence::Absent | Presence::Unmapped => true,
            }
        };
        (0..SAMPLES).filter(is_untouched).nth(SAMPLES / 4).is_none()
    }
}
