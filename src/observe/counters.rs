//! Exact counts of tiny calls for each class and path, kept only under `HAKMEM_STATS`.

use crate::config::header::CLASSES;
use crate::config::snapshot::HeaderPath;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub enum FreePath {
    Ultra,
    Direct,
    Cold,
    Monolithic,
}

/// The counts for `N` paths.
pub struct Counters<const N: usize> {
    /// In the order of the path's enum.
    names: [&'static str; N],
    counts: [[AtomicU64; N]; CLASSES],
}

pub static FREES: Counters<4> = Counters::new(["ultra", "direct", "cold", "monolithic"]);
pub static HEADERS: Counters<3> = Counters::new(["hot", "slow", "unified"]);

impl<const N: usize> Counters<N> {
    const fn new(names: [&'static str; N]) -> Self {
        Self { names, counts: [const { [const { AtomicU64::new(0) }; N] }; CLASSES] }
    }

    /// Each path's name and count, for one class or for all.
    pub fn read(&self, class: Option<usize>) -> [(&'static str, u64); N] {
        let rows = class.map_or(&self.counts[..], |class| &self.counts[class..=class]);
        core::array::from_fn(|path| {
            (self.names[path], rows.iter().map(|row| row[path].load(Relaxed)).sum())
        })
    }
}

pub fn count_free(class: u8, path: FreePath) {
    FREES.counts[class as usize][path as usize].fetch_add(1, Relaxed);
}

pub fn count_header(class: u8, path: HeaderPath) {
    HEADERS.counts[class as usize][path as usize].fetch_add(1, Relaxed);
}
