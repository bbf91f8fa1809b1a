//! Telling a forked child from its parent, with no handler that has to run first.
//!
//! The epoch is a number that differs from every ancestor's. It lives in a page that the kernel
//! wipes in the child, and whoever finds it zero draws the next.

use super::static_page::StaticPage;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The epoch, then a word that shows whether the page was wiped.
static WIPED: StaticPage = StaticPage::new();
static DRAWN: AtomicU32 = AtomicU32::new(0);

#[inline]
pub fn current() -> u32 {
    match WIPED.words()[0].load(Relaxed) {
        0 => begin(),
        epoch => epoch,
    }
}

#[cold]
fn begin() -> u32 {
    WIPED.advise(libc::MADV_WIPEONFORK);
    let next = DRAWN.fetch_add(1, Relaxed) + 1;
    WIPED.words()[0].compare_exchange(0, next, Relaxed, Relaxed).err().unwrap_or(next)
}

/// With `after_fork_in_child`, stands in for a kernel that does not wipe: one before 4.14, an
/// emulator, or a filter that refused the advice.
pub fn before_fork() {
    WIPED.words()[1].store(1, Relaxed);
}

pub fn after_fork_in_child() {
    if WIPED.words()[1].swap(0, Relaxed) != 0 {
        WIPED.words()[0].store(0, Relaxed);
    }
}
