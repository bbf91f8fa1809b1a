//! The heap profiler's sampling, and its table of call stacks.
//!
//! Sample points fall on a thread's stream of allocated bytes at random intervals whose mean is
//! the rate. A block stands for one rate's worth of bytes for each point in it, which makes the
//! sums unbiased. A block bigger than the rate is always recorded, and stands for itself.

mod export;
mod file;
mod pprof;
mod protobuf;
mod signal;
mod table;

use super::stack::{self, Mapping};
use crate::cache::{Cache, Sampler};
use crate::config::{bins::TINY_MAX, snapshot::snapshot};
use crate::meta::{array::Array, map::Map};
use crate::os::{
    lock::Lock, lock::Recover, lock::start_afresh, process::layout_entropy, process::scramble, tls,
};
use core::ffi::c_int;

pub use file::{dump, dump_or_complain};

pub type Bytes = Array<u8>;

const MAX_FRAMES: usize = 64;

#[derive(Clone, Copy, Default)]
struct Amount {
    /// In thousandths, because a sample seldom stands for a whole number of blocks.
    milliblocks: usize,
    bytes: usize,
}

impl Amount {
    fn plus(self, other: Self) -> Self {
        Self { milliblocks: self.milliblocks + other.milliblocks, bytes: self.bytes + other.bytes }
    }

    fn blocks(self) -> usize {
        (self.milliblocks + 500) / 1000
    }
}

/// A live block's site, and what the block stands for.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    site: usize,
    amount: Amount,
}

/// A call stack, and what it has allocated.
#[derive(Clone, Copy)]
struct Site {
    /// Where the addresses of its calls are in `Profile::frames`.
    frames: (usize, usize),
    live: Amount,
    total: Amount,
}

pub struct Profile {
    frames: Array<usize>,
    sites: Array<Site>,
    /// Index into `sites`, by a hash of the frames.
    by_stack: Map<usize>,
    /// By address.
    samples: Map<Sample>,
}

pub static PROFILE: Lock<Profile> = Lock::new(Profile::EMPTY);

impl Recover for Profile {
    fn recover(&mut self) {
        start_afresh(self, Self::EMPTY);
    }
}

/// Prepares the file and the signal that the variables ask for.
pub fn start() {
    file::claim_name();
    if snapshot().dump_signal != 0 {
        signal::install(snapshot().dump_signal);
    }
}

/// Whether an allocation of `size` bytes needs nothing from the profiler but `count`.
#[inline(always)]
pub fn can_skip(sampler: &Sampler, size: usize) -> bool {
    size < sampler.countdown.get() && !signal::is_pending()
}

#[inline(always)]
pub fn count(sampler: &Sampler, size: usize) {
    sampler.countdown.update(|bytes| bytes - size);
}

/// A uniform draw from `0..bound`.
fn draw(sampler: &Sampler, bound: usize) -> usize {
    sampler.random.update(|state| state.wrapping_add(2));
    let bits = scramble(scramble(sampler.random.get() as usize));
    ((bits as u128 * bound as u128) >> 64) as usize
}

/// The bytes between two sample points: from half the rate to one and a half times it.
fn interval(sampler: &Sampler, rate: usize) -> usize {
    rate.div_ceil(2) + draw(sampler, rate)
}

/// The bytes to the first point, as if the thread began at a random place in an endless stream.
/// Any other start would bias the figures of short-lived threads.
fn first_interval(sampler: &Sampler, rate: usize) -> usize {
    loop {
        let bytes = 1 + draw(sampler, 2 * rate);
        if bytes <= interval(sampler, rate) {
            return bytes;
        }
    }
}

/// Counts an allocation. If it is to be sampled, returns the bytes that it stands for.
#[cold]
pub fn weigh(cache: &Cache, size: usize) -> Option<usize> {
    let (sampler, rate) = (&cache.sampler, snapshot().sample_bytes);
    if !cache.is_attached() || sampler.busy.get() {
        return None;
    }
    if sampler.random.get() == 0 {
        sampler.random.set(scramble(layout_entropy() ^ tls::address()) as u32 | 1);
        sampler.countdown.set(first_interval(sampler, rate));
    }
    if signal::take() {
        dump_or_complain();
    }
    // A tiny block that is smaller than the longest interval may be skipped without coming here,
    // so it cannot be one of those that are always recorded.
    if size >= if size > TINY_MAX { rate } else { 2 * rate } {
        return Some(size);
    }
    let mut weight = 0;
    while size >= sampler.countdown.get() {
        sampler.countdown.update(|bytes| bytes + interval(sampler, rate));
        weight += rate;
    }
    count(sampler, size);
    (weight > 0).then_some(weight)
}

/// Records the new `block` under the present call stack. Without memory, the sample is lost.
#[cold]
#[inline(never)]
pub fn record(_: &Cache, block: usize, size: usize, weight: usize) {
    let mut frames = [0; MAX_FRAMES];
    // The first frame is this function.
    let frames = &stack::capture(&mut frames)[1..];
    let amount = Amount { milliblocks: weight.saturating_mul(1000) / size.max(1), bytes: weight };
    PROFILE.lock().add(block, frames, amount);
}

/// Called before `block` is freed, if it may have been sampled.
#[cold]
pub fn forget(block: usize) -> Option<Sample> {
    let mut profile = PROFILE.lock();
    let sample = profile.samples.remove(block)?;
    let live = &mut profile.sites[sample.site].live;
    live.milliblocks -= sample.amount.milliblocks;
    live.bytes -= sample.amount.bytes;
    Some(sample)
}

/// Undoes `forget`.
#[cold]
pub fn restore(block: usize, sample: Sample) {
    PROFILE.lock().add_live(block, sample);
}

/// The profile as the words of a `Table`. The error is an errno value.
fn words() -> Result<Array<usize>, c_int> {
    PROFILE.lock().words().ok_or(libc::ENOMEM)
}

impl Profile {
    const EMPTY: Self = Self {
        frames: Array::new(),
        sites: Array::new(),
        by_stack: Map::new(),
        samples: Map::new(),
    };

    fn words(&self) -> Option<Array<usize>> {
        let mut words = Array::new();
        // SAFETY: reads the auxiliary vector.
        let program = unsafe { libc::getauxval(libc::AT_ENTRY) } as usize;
        words.extend(&[snapshot().sample_bytes, program])?;
        for site @ Site { live, total, .. } in self.sites.iter() {
            let frames = self.frames_of(site);
            words.extend(&[
                total.blocks(),
                total.bytes,
                live.blocks(),
                live.bytes,
                frames.len(),
            ])?;
            words.extend(frames)?;
        }
        Some(words)
    }

    fn add(&mut self, block: usize, frames: &[usize], amount: Amount) -> Option<()> {
        let site = self.site_of(frames)?;
        self.sites[site].total = self.sites[site].total.plus(amount);
        self.add_live(block, Sample { site, amount })
    }

    fn add_live(&mut self, block: usize, sample: Sample) -> Option<()> {
        self.samples.insert(block, sample)?;
        self.sites[sample.site].live = self.sites[sample.site].live.plus(sample.amount);
        Some(())
    }

    fn frames_of(&self, site: &Site) -> &[usize] {
        &self.frames[site.frames.0..site.frames.1]
    }

    fn site_of(&mut self, frames: &[usize]) -> Option<usize> {
        let mut key = frames.iter().fold(1, |hash, &frame| scramble(hash ^ frame)) | 1;
        while let Some(index) = self.by_stack.get(key) {
            if self.frames_of(&self.sites[index]) == frames {
                return Some(index);
            }
            key = key.wrapping_add(2);
        }
        let (start, index, nothing) = (self.frames.len(), self.sites.len(), Amount::default());
        self.frames.extend(frames)?;
        self.sites.extend(&[Site {
            frames: (start, self.frames.len()),
            live: nothing,
            total: nothing,
        }])?;
        self.by_stack.insert(key, index).map(|()| index)
    }
}
