//! The page heap: runs of units inside segments, and huge blocks in mappings of their own.

mod bits;
pub mod heap;
pub mod huge;
mod retention;
mod runs;
pub mod segment;
pub mod usage;
pub mod window;

#[cfg(test)]
pub mod fake;

use crate::config::snapshot::snapshot;
use crate::os::{lock::Lock, memory::Linux};
use heap::{PageHeap, Policy};
use window::Window;

pub use runs::Run;

/// Every `free` loads the window, and x86-64 stalls a load behind a store to the same offset in any
/// page. Big blocks start near the start of a page, so the window lies near the end of one.
#[repr(C, align(4096))]
struct LateInPage([u8; 0xf40], Window);

static PLACED: LateInPage = LateInPage([0; _], Window::new());
pub const WINDOW: &Window = &PLACED.1;

pub static PAGES: Lock<PageHeap<Linux>> = Lock::new(PageHeap::new(Linux, WINDOW, || Policy {
    purge: snapshot().purge,
    huge_pages: snapshot().huge_pages,
    issued: usage::issued(),
}));
