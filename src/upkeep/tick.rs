//! The tick: the slow step that each thread takes once in a while, even if its cache never misses.

use super::Allocator;
use crate::cache::{Books, Cache};
use crate::config::bins::{Bin, UNIT};
use crate::os::address::Size;
use crate::pages::{Host, purge::Effort};
use core::time::Duration;

/// The most allocations between two ticks. A slow thread makes fewer, so that it ticks every few
/// milliseconds if it can.
const LONGEST_INTERVAL: i32 = 1024;
/// When a thread finds that it is reusing another's blocks, this many ticks have this interval.
const HOMING: (u32, i32) = (64, 128);
/// A thread is slow if so few allocations take more than so many milliseconds, which is beyond one
/// step of the coarse clock. Its bursts are then too short to earn a cache.
const SLOW: (i32, i32) = (32, 10);
/// How often the stacks lose depth.
const DECAY_PERIOD: Duration = Duration::from_secs(1);
/// So many bins a tick, which is at most a few thousand blocks.
const DECAY_BINS: usize = 4;

impl<H: Host> Allocator<H> {
    /// For a miss. A thread that has slowed down would otherwise take minutes to count down.
    #[inline]
    pub(super) fn hasten_late_tick(&self, cache: &Cache) {
        let since = |books: &Books| self.pages().now().since(books.pace.ticked_at.get());
        if cache.books().is_some_and(|books| since(books) >= DECAY_PERIOD) {
            cache.hasten_tick();
        }
    }

    /// `bin` is what the thread is about to allocate from. Usually this takes no lock but the
    /// cache's own, and writes no shared line.
    #[inline(never)]
    pub fn tick(&self, cache: &'static Cache, bin: Option<Bin>) {
        let Some(pace) = cache.books().map(|books| &books.pace) else { return };
        self.slowly(cache, Size::ZERO, || {
            let now = self.pages().now();
            let millis = now.since(pace.ticked_at.replace(now)).as_millis().min(4096) as i32;
            let is_slow = pace.interval.get() <= SLOW.0 && millis > SLOW.1;
            pace.interval.update(|it| (2 * it / (1 + millis / 2)).clamp(1, LONGEST_INTERVAL));
            cache.countdown.set(pace.interval.get());
            self.heaps().let_go(cache);
            let Some(mut owned) = self.caches.own(cache) else { return };
            if is_slow {
                owned.do_without(&Effort::brief(&self.pages().host, Size::ZERO));
            }
            if now.since(pace.decayed_at.get()) >= DECAY_PERIOD && pace.decaying.get() == 0 {
                pace.decayed_at.set(now);
                pace.decaying.set(Bin::all().len());
            }
            let left = pace.decaying.replace(pace.decaying.get().saturating_sub(DECAY_BINS));
            Bin::all().take(left).skip(pace.decaying.get()).for_each(|bin| owned.decay(bin));
            // Only tiny blocks share cache lines. Moving them takes longer the bigger the heap is,
            // so a thread first has to show that it lives long enough to gain.
            let has_lived = pace.ticks.replace(pace.ticks.get() + 1)
                >= (self.pages().ledger.last_peak().0 / UNIT).min(1024);
            if bin.is_some_and(|bin| has_lived && bin.is_tiny() && owned.send_home(bin)) {
                pace.homing.set(HOMING.0);
            }
            if pace.homing.replace(pace.homing.get().saturating_sub(1)) > 0 {
                cache.countdown.update(|calls| calls.min(HOMING.1));
            }
        });
    }
}
