//! `HAKMEM_GUARD_PAGES`: a *fenced* block has a mapping of its own, and ends as near to an
//! inaccessible page as its alignment allows. After `free`, all of the mapping is inaccessible.
//!
//! System calls are most of the cost, so a mapping with one page for its block is used again, and
//! keeps that page. Its block then costs one `mprotect` to allocate and one to free.

use super::report::Evidence;
use super::traces::{Trace, zeroed};
use super::{fill::Fill, quarantine::Quarantine};
use crate::cache::Cache;
use crate::config::misuse::Fault;
use crate::config::snapshot::snapshot;
use crate::observe::stack;
use crate::os::address::{Address, Size, Span};
use crate::os::memory::{Kernel, Linux, MIB, page_size};
use crate::os::process::{layout_entropy, scramble};
use crate::os::{clock, protection};
use crate::upkeep::HEAP;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicUsize};
use once_cell::race::OnceRef;

/// Each live block costs at most three mappings, and each freed one, one.
const MOST_LIVE: usize = 4096;
const MOST_HELD: usize = 4096;
const PLACES: usize = MOST_LIVE + MOST_HELD;
/// A freed block stays inaccessible for about so many allocations, if that is from 128 to
/// `MOST_HELD` fenced ones.
const HELD_ALLOCATIONS: usize = 1 << 20;
const HELD_ADDRESS_SPACE: usize = 1024 * MIB;

// The states of a place. Whoever makes it `BUSY` may change the rest.
const EMPTY: u8 = 0;
const BUSY: u8 = 1;
const LIVE: u8 = 2;
const HELD: u8 = 3;
/// Its time in the quarantine is up, and its mapping waits for the next block.
const SPARE: u8 = 4;

/// By place. What is searched lies apart from the rest.
struct Table {
    states: [AtomicU8; PLACES],
    blocks: [AtomicUsize; PLACES],
    details: [Details; PLACES],
}

struct Details {
    size: AtomicUsize,
    /// The start and the end.
    mapping: [AtomicUsize; 2],
    /// Those of the allocation and the free.
    traces: [[AtomicUsize; size_of::<Trace>() / 8]; 2],
}

static TABLE: OnceRef<'static, Table> = OnceRef::new();
/// No place from here on has been used.
static USED: AtomicUsize = AtomicUsize::new(0);
static LIVE_COUNT: AtomicUsize = AtomicUsize::new(0);
/// Its words are one more than a place.
static QUARANTINE: Quarantine<MOST_HELD> = Quarantine::new();

/// No block is fenced before this.
pub(super) fn prepare() {
    // SAFETY: the table holds only integers.
    let _ = TABLE.get_or_try_init(|| unsafe { zeroed() }.ok_or(()));
}

/// For the tick, which is the last of `made` allocations. Returns whether that one is to be fenced,
/// and in how many allocations the next tick must come.
#[inline]
pub fn advance(cache: &Cache, made: u32) -> (bool, u32) {
    let (rate @ 1.., Some(books)) = (snapshot().guard_pages, cache.books()) else {
        return (false, u32::MAX);
    };
    // The time makes the children of a `fork` pick different blocks.
    let draw = |salt: usize| {
        let seed =
            layout_entropy() ^ &raw const *books as usize ^ clock::fine().as_nanos() as usize;
        1 + (scramble(scramble(seed) ^ salt) % (2 * rate as usize - 1)) as u32
    };
    let left = match books.until_fenced.get() {
        // The lesser of two gaps is how far a random allocation is from the next pick.
        0 => draw(1).min(draw(2)) - 1,
        gap => gap.saturating_sub(made),
    };
    books.until_fenced.set(if left == 0 { draw(0) } else { left });
    (left == 0, books.until_fenced.get())
}

/// The pages that a block lies in. One of no bytes lies at the end of a page.
pub(super) fn pages_of(block: Address, size: usize) -> Range<Address> {
    let page = Size(page_size());
    let end = (block + Size(size)).round_up(page);
    block.round_down(page).min(end - page)..end
}

fn len(range: &Range<Address>) -> Size {
    range.end - range.start
}

/// A place in the table.
#[derive(Clone, Copy)]
pub struct Fenced(usize);

/// A block of `size` bytes at a multiple of `align`, unless there are too many or the kernel refuses.
#[cold]
#[inline(never)]
pub fn allocate(size: usize, align: usize, is_zeroed: bool) -> Option<Address> {
    TABLE.get()?;
    let count = |live: usize| (live < MOST_LIVE).then_some(live + 1);
    LIVE_COUNT.fetch_update(Relaxed, Relaxed, count).ok()?;
    let page = Size(page_size());
    let (needed, align) = (Size(size.max(1)).round_up(page), Size(align.max(16)));
    let open = || Fenced::open(needed, align.max(page));
    let Some((place, pages)) = HEAP.pages.charge(needed, open) else {
        LIVE_COUNT.fetch_sub(1, Relaxed);
        return None;
    };
    let block = (pages.end - Size(size)).round_down(align.min(page)).max(pages.start);
    // Only the start of the pages is aligned beyond a page, and an empty block needs none of them.
    let (block, size) = if align > page { (pages.start, size.max(1)) } else { (block, size) };
    place.table().blocks[place.0].store(block.0, Relaxed);
    place.details().size.store(size, Relaxed);
    place.note_trace(0);
    // SAFETY: the pages are open, and ours. More than one are new, and so zero.
    unsafe {
        place.canaries().iter().for_each(|canary| canary.write());
        if is_zeroed && needed == page {
            block.pointer().write_bytes(0, size);
        }
    }
    place.state().store(LIVE, Release);
    Some(block)
}

impl Fenced {
    fn all() -> impl Iterator<Item = Self> {
        (0..USED.load(Acquire)).map(Self)
    }

    /// Those that have a mapping.
    fn mapped() -> impl Iterator<Item = Self> {
        Self::all().filter(|place| place.state().load(Acquire) >= LIVE)
    }

    fn table(self) -> &'static Table {
        TABLE.get().expect("there is a place")
    }

    fn state(self) -> &'static AtomicU8 {
        &self.table().states[self.0]
    }

    fn details(self) -> &'static Details {
        &self.table().details[self.0]
    }

    pub fn address(self) -> Address {
        Address(self.table().blocks[self.0].load(Relaxed))
    }

    pub fn size(self) -> usize {
        self.details().size.load(Relaxed)
    }

    fn pages(self) -> Range<Address> {
        pages_of(self.address(), self.size())
    }

    fn mapping(self) -> Range<Address> {
        let [start, end] = self.details().mapping.each_ref().map(|it| Address(it.load(Relaxed)));
        start..end
    }

    /// Whether the mapping is one page between two guard pages.
    fn is_reusable(self) -> bool {
        len(&self.mapping()) == Size(3 * page_size())
    }

    fn change(self, from: u8, to: u8) -> bool {
        self.state().compare_exchange(from, to, AcqRel, Relaxed).is_ok()
    }

    /// Makes the first place that is in `state` busy.
    fn claim(state: u8) -> Option<Self> {
        let states = &TABLE.get()?.states;
        let end = if state == EMPTY { PLACES } else { USED.load(Relaxed) };
        let place = (0..end)
            .find(|&at| states[at].load(Relaxed) == state && Self(at).change(state, BUSY))?;
        USED.fetch_max(place + 1, Release);
        Some(Self(place))
    }

    /// A busy place, and `needed` accessible bytes between its guard pages.
    fn open(needed: Size, align: Size) -> Option<(Self, Range<Address>)> {
        let page = Size(page_size());
        let spare = (needed == page && align == page).then(|| Self::claim(SPARE)).flatten();
        let place = spare.or_else(|| Self::map(needed + align + page))?;
        let start = (place.mapping().start + page).round_up(align);
        // SAFETY: the place is ours.
        if unsafe { protection::set_open(start..start + needed, true) } {
            return Some((place, start..start + needed));
        }
        place.unmap();
        None
    }

    fn map(len: Size) -> Option<Self> {
        let place = Self::claim(EMPTY).or_else(|| Self::claim(SPARE).inspect(|it| it.discard()))?;
        let Some(span) = protection::reserve(len) else {
            place.state().store(EMPTY, Release);
            return None;
        };
        place.details().mapping[0].store(span.start().0, Relaxed);
        place.details().mapping[1].store(span.range().end.0, Relaxed);
        Some(place)
    }

    fn discard(self) {
        // SAFETY: the place is busy, and ours.
        let _ = Linux.unmap(unsafe { Span::claim(self.mapping()) });
    }

    fn unmap(self) {
        self.state().store(BUSY, Release);
        self.discard();
        self.state().store(EMPTY, Release);
    }

    #[inline(always)]
    fn note_trace(self, which: usize) {
        let mut trace = Trace::default();
        stack::capture(&mut trace);
        let kept = &self.details().traces[which];
        kept.iter().zip(trace).for_each(|(kept, frame)| kept.store(frame, Relaxed));
    }

    /// What the block leaves of its pages, after and before it.
    fn canaries(self) -> [Fill; 2] {
        let (block, pages) = (self.address(), self.pages());
        [
            Fill::canary(block, self.size(), (pages.end - block).0),
            Fill::canary_before(block, (block - pages.start).0),
        ]
    }

    fn damage(self) -> Option<isize> {
        // SAFETY: the callers have found the block live.
        self.canaries().iter().find_map(|canary| unsafe { canary.damage() })
    }

    /// The one whose mapping holds `address`.
    fn around(address: Address) -> Option<Self> {
        let blocks = &TABLE.get()?.blocks[..USED.load(Acquire)];
        let is_mapped = |place: &Self| place.state().load(Acquire) >= LIVE;
        let starts_there = (0..blocks.len()).filter(|&at| blocks[at].load(Relaxed) == address.0);
        let inside = || Self::mapped().find(|place| place.mapping().contains(&address));
        starts_there.map(Self).find(is_mapped).or_else(inside)
    }

    /// The live and undamaged block that starts at `address`, if that is in a mapping of ours.
    pub fn at(address: Address) -> Option<Result<Self, Fault>> {
        let place = Self::around(address)?;
        Some(match place.state().load(Acquire) {
            _ if place.address() != address => Err(Fault::Interior),
            LIVE => match place.damage() {
                None => Ok(place),
                Some(..0) => Err(Fault::Underrun),
                Some(_) => Err(Fault::Overrun),
            },
            _ => Err(Fault::DoubleFree),
        })
    }

    /// # Safety
    /// The caller gives the block up.
    #[cold]
    #[inline(never)]
    pub unsafe fn free(self) {
        self.note_trace(1);
        if !self.change(LIVE, HELD) {
            return super::report(Fault::DoubleFree, self.address());
        }
        let pages = self.pages();
        HEAP.pages.refund(len(&pages));
        LIVE_COUNT.fetch_sub(1, Relaxed);
        // SAFETY: the caller's promise.
        let is_closed = unsafe {
            match self.is_reusable() {
                true => protection::set_open(pages, false),
                false => protection::wipe(&mut Span::claim(pages)),
            }
        };
        if !is_closed {
            return self.unmap();
        }
        let most = (HELD_ALLOCATIONS / snapshot().guard_pages as usize).clamp(128, MOST_HELD);
        QUARANTINE.hold((self.0 + 1, len(&self.mapping()).0), (most, HELD_ADDRESS_SPACE), let_go);
    }
}

fn let_go(word: usize) -> usize {
    let place = Fenced(word - 1);
    let bytes = len(&place.mapping()).0;
    // A program that goes on after a report has had a page opened for it.
    if place.is_reusable() && snapshot().abort_on_misuse {
        place.state().store(SPARE, Release);
    } else {
        place.unmap();
    }
    bytes
}

/// Unmaps all but the live blocks, and returns whether there was anything.
#[cold]
pub fn release_all() -> bool {
    let spares = || core::iter::from_fn(|| Fenced::claim(SPARE));
    QUARANTINE.drain(let_go) | (spares().inspect(|place| place.unmap()).count() > 0)
}

/// Whether `evidence` may have something to say. This needs far less stack.
pub(super) fn has_mapping_at(address: Address) -> bool {
    let Some(table) = TABLE.get() else { return false };
    for at in 0..USED.load(Acquire) {
        let [start, end] = &table.details[at].mapping;
        if table.states[at].load(Acquire) >= LIVE
            && start.load(Relaxed) <= address.0
            && address.0 < end.load(Relaxed)
        {
            return true;
        }
    }
    false
}

/// What is known of the block whose mapping holds `address`.
pub(super) fn evidence(address: Address, is_damaged: bool) -> Option<Evidence> {
    let place = Fenced::around(address)?;
    let (block, is_live) = (place.address(), place.state().load(Acquire) == LIVE);
    let mut traces =
        place.details().traces.each_ref().map(|it| it.each_ref().map(|it| it.load(Relaxed)));
    if is_live {
        traces[1] = Trace::default();
    }
    let offset =
        if is_damaged && is_live { place.damage()? } else { address.0 as isize - block.0 as isize };
    Some(Evidence { block, size: place.size(), is_live, offset, traces })
}

/// The bytes of the pages of fenced blocks.
#[derive(Default)]
pub struct Census {
    pub live: usize,
    /// The pages that freed blocks have kept.
    pub cached: usize,
    /// Guard pages too.
    pub mapped: usize,
}

pub fn census() -> Census {
    Fenced::mapped().fold(Census::default(), |mut sum, place| {
        let bytes = |range: Range<Address>| range.end.0.saturating_sub(range.start.0);
        if place.state().load(Acquire) == LIVE {
            sum.live += bytes(place.pages());
        } else if bytes(place.mapping()) == 3 * page_size() {
            sum.cached += page_size();
        }
        sum.mapped += bytes(place.mapping());
        sum
    })
}
