//! Rounds: the climbs of the ladder that time or pressure make due, a brief effort at a time.

use super::{Allocator, reclaim::Climb, reclaim::Rung};
use crate::cache::Cache;
use crate::os::address::Size;
use crate::os::clock::{Moment, Stamp};
use crate::os::lock::Lock;
use crate::pages::{Host, purge::Effort};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use core::time::Duration;

/// Between two full rounds, or a quarter of the age at which memory expires if that is less.
const PERIOD: Duration = Duration::from_millis(250);
/// Between two efforts, so that the program gets most of the time even while much is pending.
const PAUSE: Duration = Duration::from_millis(2);
/// The pauses that a program can save up, or one that works in short bursts would make few efforts.
const SAVED_PAUSES: u32 = 16;
/// A thread that has made no slow call for this long is asleep.
const ASLEEP: Duration = Duration::from_secs(1);
/// Under pressure, it is enough that the coarse clock has moved.
const RESTING: Duration = Duration::from_millis(1);
/// The heap grows without a look at other threads' caches while they can hold less than this.
const CACHES_FROM: Size = Size::mib(1);

struct Round {
    climb: Climb,
    is_under_way: bool,
    /// When the last full round began.
    full_at: Option<Moment>,
}

pub struct Rounds {
    stepped_at: Stamp,
    /// The milliseconds from then to the next effort, unless there is pressure.
    wait: AtomicU32,
    /// The heap has grown while caches held much. An effort costs less than growing, so it is due.
    is_pressed: AtomicBool,
    /// Bytes by which the heap has grown at its limit since everything was last reclaimed.
    grown_at_limit: AtomicUsize,
    round: Lock<Round>,
}

impl Rounds {
    pub const fn new() -> Self {
        Self {
            stepped_at: Stamp::new(),
            wait: AtomicU32::new(0),
            is_pressed: AtomicBool::new(false),
            grown_at_limit: AtomicUsize::new(0),
            round: Lock::new(Round { climb: Climb::NONE, is_under_way: false, full_at: None }),
        }
    }

    fn wait(&self) -> Duration {
        Duration::from_millis(self.wait.load(Relaxed).into())
    }

    #[inline]
    pub fn is_due(&self, now: Moment, is_short: bool) -> bool {
        let wait = if is_short { PAUSE } else { self.wait() };
        self.is_pressed.load(Relaxed) || now.since(self.stepped_at.get()) >= wait
    }
}

impl<H: Host> Allocator<H> {
    /// Gives back the surplus, and then goes on with the rounds.
    #[cold]
    pub(super) fn catch_up(&self, own: &'static Cache, effort: &mut Effort) {
        let (pages, rounds) = (self.pages(), &self.rounds);
        if pages.is_unsettled() || effort.owes() {
            let pressure = pages.settle(effort);
            if pressure.grown > Size::ZERO && self.caches.granted() > CACHES_FROM {
                rounds.is_pressed.store(true, Relaxed);
            }
            if pressure.crowded
                && rounds.grown_at_limit.fetch_add(pressure.grown.0, Relaxed) + pressure.grown.0
                    > pages.host.rules().limit.0 / 64
            {
                rounds.grown_at_limit.store(0, Relaxed);
                self.reclaim_now(own, Rung::Gaps);
                pages.settle(effort);
            }
        }
        if rounds.is_due(pages.now(), self.caches.is_short())
            && effort.goes_on(&pages.host).is_some()
            && let Some(mut round) = rounds.round.try_lock(|round| round.is_under_way = false)
        {
            let saved = pages.now().since(rounds.stepped_at.get()).min(PAUSE * SAVED_PAUSES);
            rounds.stepped_at.set(pages.now());
            let wait = self.step(own, &mut round, effort);
            if round.is_under_way {
                rounds.stepped_at.set(pages.now().less(saved.saturating_sub(PAUSE)));
            }
            rounds.wait.store(wait.as_millis() as u32, Relaxed);
        }
    }

    /// Makes one effort, and returns the time until the next.
    fn step(&self, own: &Cache, round: &mut Round, effort: &Effort) -> Duration {
        let (now, age) = (self.pages().now(), self.pages().host.rules().age);
        let period = PERIOD.min(age / 4).max(PAUSE);
        let since_full = now.since(*round.full_at.get_or_insert(now));
        let is_pressed = self.rounds.is_pressed.load(Relaxed) || self.caches.is_short();
        self.rounds.is_pressed.store(false, Relaxed);
        if !round.is_under_way {
            let is_full = since_full >= period;
            if !is_full && !is_pressed && !round.climb.tour.has_sealed {
                return period - since_full;
            }
            self.caches.forget_shortage();
            let tour = self.caches.start_tour(if is_pressed { RESTING } else { ASLEEP.min(age) });
            round.climb = Climb::new(tour, if is_full { Rung::Pages } else { Rung::Parked }, age);
            round.full_at = if is_full { Some(now) } else { round.full_at };
        }
        round.is_under_way = self.reclaim(own, &mut round.climb, effort).is_none();
        if round.is_under_way || round.climb.tour.has_sealed { PAUSE } else { period }
    }

    /// Does what is due, for a thread that has nothing else to do, and returns how long it may sleep.
    pub fn work_in_background(&self, own: &'static Cache) -> Duration {
        self.slowly(own, Size::ZERO, || ());
        let is_busy = self.pages().is_unsettled() || self.rounds.wait() <= PAUSE;
        if is_busy { PAUSE } else { ASLEEP.min(self.pages().host.rules().age / 2).max(PAUSE) }
    }
}
