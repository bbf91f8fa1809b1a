//! The heap profiler's table of call stacks and of the live blocks that it has sampled.

mod export;
mod file;
mod pprof;
mod protobuf;
mod sampling;
mod session;
mod signal;
mod table;

use super::stack::{self, Mapping};
use crate::config::{snapshot::snapshot, tuning};
use crate::meta::{array::Array, map::Map};
use crate::os::lock::{Lock, Recover, start_afresh};
use crate::os::process::scramble;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use export::export;
pub use file::{dump, dump_if_signalled, dump_or_complain, prepare};
pub use sampling::{advance, can_skip, count, has_news, weigh};
pub use session::{end_loan_if_due, hand_over, lend, start, stop};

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

struct Profile {
    /// The latest rate, or 0 for that of the variable.
    rate: usize,
    /// A command started it.
    is_lent: bool,
    frames: Array<usize>,
    sites: Array<Site>,
    /// Index into `sites`, by a hash of the frames.
    by_stack: Map<usize>,
    /// By address.
    samples: Map<Sample>,
}

static PROFILE: Lock<Profile> = Lock::new(Profile::EMPTY);
/// Whether `PROFILE` may hold a block. While it holds none, no free takes its lock.
static HAS_BLOCKS: AtomicBool = AtomicBool::new(false);

impl Recover for Profile {
    fn recover(&mut self) {
        start_afresh(self, Self { rate: self.rate, is_lent: self.is_lent, ..Self::EMPTY });
    }
}

/// Records the new `block` under the present call stack. Without memory, the sample is lost.
#[cold]
#[inline(never)]
pub fn record(block: usize, size: usize, weight: usize) {
    let mut frames = [0; MAX_FRAMES];
    // The first frame is this function.
    let frames = &stack::capture(&mut frames)[1..];
    let amount = Amount { milliblocks: weight.saturating_mul(1000) / size.max(1), bytes: weight };
    PROFILE.lock().add(block, frames, amount);
}

/// Called before `block` is freed, if it may have been sampled.
#[inline]
pub fn forget(block: usize) -> Option<Sample> {
    HAS_BLOCKS.load(Relaxed).then(|| PROFILE.lock().remove(block))?
}

/// Undoes `forget`.
#[cold]
pub fn restore(block: usize, sample: Sample) {
    PROFILE.lock().add_live(block, sample);
}

impl Profile {
    const EMPTY: Self = Self {
        rate: 0,
        is_lent: false,
        frames: Array::new(),
        sites: Array::new(),
        by_stack: Map::new(),
        samples: Map::new(),
    };

    /// Leaves an empty profile. Drop the result after the lock, since that may call the kernel.
    fn take(&mut self) -> Self {
        HAS_BLOCKS.store(false, Relaxed);
        core::mem::replace(self, Self { rate: self.rate, ..Self::EMPTY })
    }

    /// The words of a `Table`. The error is an errno value.
    fn words(&self) -> Result<Array<usize>, c_int> {
        tuning::has_sampled(snapshot()).then_some(()).ok_or(libc::ENOTSUP)?;
        self.copy_out().ok_or(libc::ENOMEM)
    }

    fn copy_out(&self) -> Option<Array<usize>> {
        let mut words = Array::new();
        // SAFETY: reads the auxiliary vector.
        let program = unsafe { libc::getauxval(libc::AT_ENTRY) } as usize;
        words
            .extend(&[if self.rate == 0 { snapshot().sample_bytes } else { self.rate }, program])?;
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
        // A new profile may have begun since `forget`.
        self.sites.get(sample.site)?;
        self.samples.insert(block, sample)?;
        if !HAS_BLOCKS.load(Relaxed) {
            HAS_BLOCKS.store(true, Relaxed);
        }
        self.sites[sample.site].live = self.sites[sample.site].live.plus(sample.amount);
        Some(())
    }

    #[cold]
    fn remove(&mut self, block: usize) -> Option<Sample> {
        let sample = self.samples.remove(block)?;
        let live = &mut self.sites[sample.site].live;
        live.milliblocks -= sample.amount.milliblocks;
        live.bytes -= sample.amount.bytes;
        Some(sample)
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
