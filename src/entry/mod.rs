//! The entry points. `malloc.rs` and `free.rs` start with the fast paths.

pub mod arms;
mod background;
mod big;
mod block;
pub mod compact;
pub mod free;
mod general;
pub mod global;
mod guarded;
pub mod heaps;
pub mod lifecycle;
pub mod malloc;
pub mod realloc;
mod routed;
pub mod sizes;
pub mod tick;

/// Tells the compiler to lay the calling branch out after the others.
#[cold]
fn unlikely() {}
