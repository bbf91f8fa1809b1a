//! What a thread does at its tick, and the settings that reach it there.

use crate::cache::Cache;
use crate::config::{bins::Bin, snapshot::snapshot, tuning};
use crate::observe::{guard::fenced, mailbox, profile};
use crate::upkeep::{ALLOCATOR, thread};

/// Counts an allocation of `size` bytes from `bin` on the general path, and ticks if it is time or
/// something waits. If the profiler is to record the block, returns the bytes that it stands for.
/// Also returns whether the block is to have guard pages.
#[inline]
pub(super) fn count(cache: &'static Cache, bin: Option<Bin>, size: usize) -> (Option<usize>, bool) {
    if !cache.is_attached() {
        return (None, false);
    }
    let is_due = !cache.countdown.step();
    let is_due = is_due || mailbox::is_rung() || profile::has_news(&cache.sampler);
    let [is_its_turn, is_fenced] = if is_due { tick(cache, bin) } else { [false; 2] };
    (profile::weigh(&cache.sampler, size, is_its_turn), is_fenced)
}

/// Returns whether it is this allocation's turn with the profiler, and with guard pages.
#[inline(never)]
fn tick(cache: &'static Cache, bin: Option<Bin>) -> [bool; 2] {
    let made = cache.close_count();
    mailbox::serve();
    profile::dump_if_signalled();
    cache.follow(snapshot(), thread::modes());
    ALLOCATOR.tick(cache, bin);
    let (is_its_turn, latest) = profile::advance(&cache.sampler, made);
    let (is_fenced, next_fenced) = fenced::advance(cache, made);
    cache.open_count(latest.min(next_fenced));
    [is_its_turn, is_fenced]
}

/// Starts the heap profiler. This thread follows at its next allocation.
pub fn start_profile(rate: usize) {
    profile::start(rate);
    Some(thread::own_cache()).filter(|cache| cache.is_attached()).inspect(|it| it.hasten_tick());
}

/// The bytes that this thread has asked for since its first call of this.
#[inline]
pub fn thread_allocated() -> u64 {
    #[cold]
    fn begin() {
        let cache = thread::own_cache();
        if cache.is_attached() {
            cache.meter.bytes.set(0);
            cache.meter.is_read.set(true);
            cache.follow(snapshot(), thread::modes());
        }
    }
    if !Cache::current().meter.is_read.get() {
        begin();
    }
    Cache::current().meter.bytes.get()
}

/// `M_PERTURB`. Other threads follow at their next tick.
pub fn set_perturb(byte: u8) {
    tuning::set_perturb(byte);
    Cache::current().follow(snapshot(), thread::modes());
}

/// `M_TRIM_THRESHOLD`.
pub fn set_trim_threshold(bytes: usize) {
    tuning::set_trim_threshold(bytes);
    ALLOCATOR.pages().unsettle_if(true);
}
