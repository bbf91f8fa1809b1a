//! How much dirty memory goes back, as pure functions of the ledger, the recent past and the
//! settings. `docs/memory.md` has the same in words.

use super::ledger::{Kind, Totals};
use crate::config::snapshot::{Purge, Snapshot};
use crate::os::{address::Size, clock::Moment};
use core::time::Duration;

/// The most that is kept where the kernel cannot take it from a process that has fallen asleep.
const FIRM: Size = Size::mib(64);
/// Splitting a huge page slows the blocks that live in it, so it waits for this much surplus, or
/// for as much as the allowance if that is less.
const SPLIT_FROM: Size = Size::mib(32);

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Kept in any case for `age`: enough that ordinary ups and downs cost no system call.
    pub allowance: Size,
    /// Memory that had to be faulted in again is kept the next time, up to this many times the
    /// bytes in blocks. `None` is no limit.
    pub repeats: Option<usize>,
    /// Only the limit and a trim take the dirty memory below this.
    pub pinned: Size,
    /// Memory that has not been used for this long goes back.
    pub age: Duration,
    pub limit: Size,
    /// What all thread caches may hold together.
    pub caches: Size,
}

impl Rules {
    pub fn of(snapshot: &Snapshot, trim_threshold: Option<usize>) -> Self {
        let limit = Size(snapshot.soft_limit.min(snapshot.hard_limit)).min(Size::ENDLESS);
        let adaptive = Self {
            allowance: Size::mib(32),
            repeats: None,
            pinned: Size::ZERO,
            // Longer than most cycles, and short enough to be quiet after 15 seconds.
            age: Duration::from_secs(7),
            limit,
            caches: Size::mib(if snapshot.purge == Purge::Eager { 8 } else { 96 }).min(limit / 16),
        };
        let eager = Self { allowance: Size::mib(1), repeats: Some(0), ..adaptive };
        match (trim_threshold, snapshot.purge) {
            (Some(bytes), _) => Self { pinned: Size(bytes).min(Size::ENDLESS), ..eager },
            (_, Purge::Adaptive) => adaptive,
            (_, Purge::Eager) => Self { age: Duration::from_secs(1), repeats: Some(1), ..eager },
            (_, Purge::Never) => Self { pinned: Size::ENDLESS, ..eager },
            (_, Purge::After(millis)) => {
                let age = Duration::from_millis(millis.into());
                Self { allowance: Size::ENDLESS, age, ..adaptive }
            }
        }
    }

    /// Whether the program has asked for a heap that does not shrink.
    pub fn holds_on(&self) -> bool {
        self.pinned > SPLIT_FROM
    }

    /// The heap may have this much of the limit. The rest is for stacks, code and the kernel.
    fn ceiling(&self) -> Size {
        self.limit / 8 * 7
    }
}

/// The recent past of one kind of memory.
#[derive(Clone, Copy, Default)]
struct Demand {
    faulted: Size,
    /// Given back as surplus lately, and not yet needed again.
    returned: Size,
    returned_at: Moment,
    /// Given back and then needed again, which shows a cycle. It lasts until it expires unused.
    repeated: Size,
    /// To be given back because the program has moved on to memory that this cannot serve.
    displaced: Size,
}

#[derive(Clone, Copy)]
pub struct History([Demand; 2]);

/// What should be done about the dirty memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Surplus {
    /// Bytes of each kind to purge.
    pub purge: [Size; 2],
    pub may_split: bool,
    /// Bytes of either kind to purge at once, because of the limit.
    pub urgent: Size,
    /// The blocks in use are themselves near the limit.
    pub crowded: bool,
    /// Bytes to offer to the kernel.
    pub offer: Size,
    /// How much more can be freed before any of the above changes.
    pub headroom: Size,
}

impl History {
    pub const fn new() -> Self {
        let (zero, returned_at) = (Size::ZERO, Moment(0));
        Self(
            [Demand { faulted: zero, returned: zero, returned_at, repeated: zero, displaced: zero };
                2],
        )
    }

    /// Takes in what has been faulted in since the last call, and returns how much that was.
    pub fn observe(&mut self, totals: &[Totals; 2], rules: &Rules, now: Moment) -> Size {
        let (mut grown, mut new) = (Size::ZERO, [Size::ZERO; 2]);
        for (kind, demand) in self.0.iter_mut().enumerate() {
            if now.since(demand.returned_at) > rules.age {
                demand.returned = Size::ZERO;
            }
            let faulted = totals[kind].faulted.beyond(demand.faulted);
            let again = faulted.min(demand.returned);
            demand.faulted += faulted;
            demand.returned -= again;
            demand.repeated += again;
            (grown, new[kind]) = (grown + faulted, faulted - again);
        }
        // Free runs cannot serve a new mapping, and spare mappings have not served anything new.
        let displacing = [new[Kind::Mappings as usize], new[0] + new[1]];
        for (kind, demand) in self.0.iter_mut().enumerate() {
            demand.displaced = totals[kind].dirty.min(demand.displaced + displacing[kind]);
        }
        grown
    }

    /// Notes a purge that `surplus` asked for.
    pub fn note_returned(&mut self, kind: Kind, bytes: Size, now: Moment) {
        let demand = &mut self.0[kind as usize];
        demand.repeated = demand.repeated.beyond(bytes.min(demand.displaced));
        demand.displaced = demand.displaced.beyond(bytes);
        (demand.returned, demand.returned_at) = (demand.returned + bytes, now);
    }

    /// Notes a purge of memory that was not used in time.
    pub fn note_expired(&mut self, kind: Kind, bytes: Size) {
        let demand = &mut self.0[kind as usize];
        demand.repeated = demand.repeated.beyond(bytes);
    }

    /// After a trim, the program starts from nothing.
    pub fn forget(&mut self) {
        self.0 = self.0.map(|demand| Demand { faulted: demand.faulted, ..Demand::default() });
    }

    /// `issued` is the bytes in blocks. Their slabs can be many times as big after a burst.
    pub fn surplus(&self, totals: &[Totals; 2], issued: Size, rules: &Rules) -> Surplus {
        let [runs, mappings] = *totals;
        let (in_use, dirty) = (runs.in_use + mappings.in_use, runs.dirty + mappings.dirty);
        let (firm, loose) = (dirty.beyond(runs.lazy + mappings.lazy), dirty.beyond(rules.pinned));
        // A mapping is bigger than an ordinary allowance, and half of one serves nothing.
        let allowances = [rules.allowance, rules.allowance.beyond(SPLIT_FROM)];
        let keep = [0, 1].map(|kind| {
            allowances[kind]
                + self.0[kind].repeated.min(rules.repeats.map_or(Size::ENDLESS, |it| issued * it))
        });
        let over = |kind: usize| totals[kind].dirty.beyond(keep[kind]);
        // Blocks may be far from resident, so a little is kept even when they seem to fill the limit.
        let room = rules.ceiling().beyond(in_use).max(rules.limit / 64);
        // A free that adds to the dirty bytes may also lower what is kept.
        let below_keep = keep[0].beyond(runs.dirty) / (1 + rules.repeats.unwrap_or(0));
        let below_the_bounds = below_keep.min(FIRM.beyond(firm));
        Surplus {
            purge: [0, 1].map(|kind| over(kind).max(self.0[kind].displaced).min(loose)),
            may_split: over(0) > rules.allowance.min(SPLIT_FROM),
            urgent: dirty.beyond(room),
            crowded: in_use > rules.ceiling(),
            offer: firm.beyond(FIRM.max(rules.pinned)),
            headroom: below_the_bounds.max(rules.pinned.beyond(dirty)).min(room.beyond(dirty)),
        }
    }
}
