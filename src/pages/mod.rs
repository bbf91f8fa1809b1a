//! The page heap: runs of units inside segments, and huge blocks in mappings of their own.

mod bits;
pub mod heap;
mod huge;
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

pub static WINDOW: Window = Window::new();

pub static PAGES: Lock<PageHeap<Linux>> = Lock::new(PageHeap::new(Linux, &WINDOW, || Policy {
    purge: snapshot().purge,
    huge_pages: snapshot().huge_pages,
    issued: usage::issued(),
}));
