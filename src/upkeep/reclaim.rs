//! The ladder by which memory comes back, and those who climb all of it at once.

use super::Allocator;
use crate::cache::{Cache, Caches, visit::Tour, watch::WATCH};
use crate::heaps::Sweep;
use crate::meta::pool::POOLS;
use crate::os::address::{Address, Size};
use crate::pages::ledger::SAMPLED;
use crate::pages::{Host, purge::Effort};
use core::time::Duration;

/// Slabs' unused slots are not worth splitting huge pages for until they come to this.
const GAPS_FROM: Size = Size::mib(4);

/// Each rung hands memory down to the next, so they are taken in this order. The first three cost
/// no page faults later.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Rung {
    /// The stacks of threads that have made no slow call lately.
    Sleepers,
    /// The caches of finished threads, and private heaps' idle fronts and spare slabs.
    Parked,
    Depots,
    /// The sheets that held those caches' stacks.
    Pools,
    /// The free pages inside slabs.
    Gaps,
    /// Free units and spare mappings.
    Pages,
}

/// A climb of the ladder, which can be broken off and taken up again.
#[derive(Clone, Copy)]
pub(super) struct Climb {
    pub tour: Tour,
    /// The last rung to take.
    top: Rung,
    /// Gaps and pages go if they have been unused this long.
    age: Duration,
    step: usize,
    sweep: Sweep,
    /// Bytes given back from inside slabs.
    gaps: Size,
}

impl Climb {
    pub const NONE: Self = Self::new(Tour::NONE, Rung::Sleepers, Duration::ZERO);

    pub const fn new(tour: Tour, top: Rung, age: Duration) -> Self {
        Self { tour, top, age, step: 0, sweep: Sweep::START, gaps: Size::ZERO }
    }
}

impl<H: Host> Allocator<H> {
    /// Goes on with a climb. `None` if the effort is spent first.
    #[inline(never)]
    pub(super) fn reclaim(&self, own: &Cache, climb: &mut Climb, effort: &Effort) -> Option<()> {
        let (caches, pages, age) = (&self.caches, self.pages(), climb.age);
        let places = Caches::<H>::BUCKETS.max(SAMPLED + 1);
        let rungs =
            [Rung::Sleepers, Rung::Parked, Rung::Depots, Rung::Pools, Rung::Gaps, Rung::Pages];
        let has_gaps = || {
            let unused = pages.totals()[0].in_use.beyond(pages.issued());
            age.is_zero() || unused >= GAPS_FROM && !pages.host.rules().holds_on()
        };
        while let Some(&rung) = rungs.get(climb.step / places).filter(|&&rung| rung <= climb.top) {
            let index = climb.step % places;
            let (is_seat, is_sampled) = (index < pages.ledger.thread_shards(), index == SAMPLED);
            match rung {
                Rung::Sleepers if index < Caches::<H>::BUCKETS => {
                    caches.visit_bucket(index, own, &mut climb.tour, effort)?;
                }
                Rung::Parked if is_seat => {
                    caches.visit_parked(index, &climb.tour, effort)?;
                    self.heaps().take_back(index, caches, own, &mut climb.tour);
                }
                Rung::Depots if is_seat => {
                    caches.heap.drain_depots(index, age.is_zero(), effort)?
                }
                Rung::Pools if index < pages.arena_count() => {
                    while POOLS[index].release().is_some() {
                        effort.goes_on(&pages.host)?;
                    }
                }
                Rung::Gaps if (is_seat || is_sampled) && has_gaps() => {
                    caches.heap.purge_gaps(index, age, effort, &mut climb.gaps)?;
                    if is_sampled {
                        self.heaps().purge_gaps(&mut climb.sweep, age, effort, &mut climb.gaps)?;
                    }
                }
                Rung::Pages if index < pages.arena_count() => {
                    pages.expire(index, age, effort)?;
                }
                _ => {}
            }
            climb.step += 1;
        }
        Some(())
    }

    /// Empties every cache and depot that can be reached now. Running threads are told to empty
    /// theirs. If `top` is `Gaps`, this returns how many bytes those were.
    pub(super) fn reclaim_now(&self, own: &'static Cache, top: Rung) -> Size {
        /// A thread that is on its way to sleep is not seen to pause at the first try.
        const WAITS: usize = 3;
        let climb = |top: Rung| {
            self.pages().look_at_clock();
            let mut climb = Climb::new(self.caches.start_tour(Duration::ZERO), top, Duration::ZERO);
            self.reclaim(own, &mut climb, &Effort::UNLIMITED);
            climb
        };
        self.caches.own(own).map(|mut owned| owned.empty(&Effort::UNLIMITED));
        for _ in (0..WAITS).take_while(|_| climb(Rung::Parked).tour.has_sealed) {
            self.pages().host.nap(WATCH);
        }
        climb(top).gaps
    }

    /// Gives every free page back to the kernel, and returns how many bytes that was.
    #[cold]
    pub fn trim(&self, own: &'static Cache) -> Size {
        let purged = self.reclaim_now(own, Rung::Gaps) + self.pages().purge_all();
        // Few enough holes that a heap with many keeps its mappings for the program.
        self.pages().unmap_free(512, Size::mib(1));
        purged
    }

    /// Frees address space after a request for `size` has failed. Returns whether it is worth trying
    /// again: no program should lose its caches for a request that nothing could serve.
    #[cold]
    pub fn make_room(&self, own: &'static Cache, size: Size) -> bool {
        let pages = self.pages();
        let at_most = pages.footprint().mapped.beyond(pages.issued()) + self.caches.granted();
        let can_map =
            |len| pages.host.map(Address(0), len).map(|it| pages.host.unmap(it)).is_some();
        let may_help = size.0 <= pages.host.snapshot().hard_limit
            && (size <= at_most + Size::mib(64) || can_map(size - at_most));
        if may_help {
            self.reclaim_now(own, Rung::Pools);
            // An eighth of `vm.max_map_count`.
            pages.unmap_free(8192, Size(1));
        }
        may_help
    }
}
