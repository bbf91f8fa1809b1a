//! Watching the heap: the guard, the path counters, statistics and the heap profiler.

pub mod counters;
pub mod exit_report;
pub mod guard;
pub mod mailbox;
mod path;
pub mod profile;
pub mod report;
pub mod stack;
pub mod stats;
