//! Which allocations the profiler records, and how many bytes each stands for.
//!
//! Sample points fall on a thread's stream of allocated bytes at random intervals whose mean is
//! the rate. A block stands for one rate's worth of bytes for each point in it, which makes the
//! sums unbiased. A block bigger than the rate is always recorded, and stands for itself.
//!
//! The hot path counts calls and not bytes. So the tick is brought forward to one allocation in a
//! *stride*, at random. If that one is tiny, it enters the stream at a stride times its size, and
//! the other tiny ones do not enter.

use super::signal;
use crate::cache::Sampler;
use crate::config::{bins::TINY_MAX, tuning::sample_rate};
use crate::os::process::{layout_entropy, scramble};

/// Whether an allocation of `size` bytes needs nothing from the profiler but `count`.
#[inline(always)]
pub fn can_skip(sampler: &Sampler, size: usize) -> bool {
    (size <= TINY_MAX || size < sampler.countdown.get()) && !signal::is_pending()
}

#[inline(always)]
pub fn count(sampler: &Sampler, size: usize) {
    if size > TINY_MAX {
        sampler.countdown.update(|bytes| bytes - size);
    }
}

/// Whether the thread should tick now: the profiler has started or stopped, or a dump is wanted.
#[inline(always)]
pub fn has_news(sampler: &Sampler) -> bool {
    sampler.rate.get() != sample_rate() || signal::is_pending()
}

/// A uniform draw from `0..bound`.
fn draw(sampler: &Sampler, bound: usize) -> usize {
    sampler.random.update(|state| state.wrapping_add(1));
    let bits = scramble(scramble(sampler.random.get() as usize));
    ((bits as u128 * bound as u128) >> 64) as usize
}

/// A distance with this mean: from half of it to one and a half times it.
fn interval(sampler: &Sampler, mean: usize) -> usize {
    mean.div_ceil(2) + draw(sampler, mean | 1)
}

/// The distance to the first point, as if the thread began at a random place in an endless stream.
/// Any other start would bias the figures of short-lived threads.
fn first_interval(sampler: &Sampler, mean: usize) -> usize {
    loop {
        let distance = 1 + draw(sampler, 2 * mean);
        if distance <= interval(sampler, mean) {
            return distance;
        }
    }
}

/// The longest at which a tiny block still holds only about one point.
fn stride(rate: usize) -> usize {
    (rate / TINY_MAX).max(1)
}

/// For the tick, which is the last of `made` allocations. Returns whether it is that allocation's
/// turn, and in how many allocations the next tick must come.
#[inline]
pub fn advance(sampler: &Sampler, mut made: u32) -> (bool, u32) {
    let rate = sample_rate();
    if sampler.rate.replace(rate) != rate && rate != 0 {
        let seed = layout_entropy() ^ &raw const *sampler as usize;
        sampler.random.update(|state| scramble(seed ^ state as usize) as u32);
        sampler.countdown.set(first_interval(sampler, rate));
        sampler.gap.set(first_interval(sampler, stride(rate)) as u32);
        made = 1;
    }
    if rate == 0 {
        sampler.countdown.set(usize::MAX);
        return (false, u32::MAX);
    }
    let left = sampler.gap.get().saturating_sub(made);
    sampler.gap.set(if left == 0 { interval(sampler, stride(rate)) as u32 } else { left });
    (left == 0, sampler.gap.get())
}

/// Counts an allocation. If it is to be sampled, returns the bytes that it stands for.
#[inline]
pub fn weigh(sampler: &Sampler, size: usize, is_its_turn: bool) -> Option<usize> {
    let rate = sampler.rate.get();
    if rate == 0 || size <= TINY_MAX && !is_its_turn {
        return None;
    }
    if size >= rate {
        return Some(size);
    }
    let (bytes, mut weight) = (if size <= TINY_MAX { size * stride(rate) } else { size }, 0);
    while bytes >= sampler.countdown.get() {
        sampler.countdown.update(|bytes| bytes + interval(sampler, rate));
        weight += rate;
    }
    sampler.countdown.update(|left| left - bytes);
    (weight > 0).then_some(weight)
}
