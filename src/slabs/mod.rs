//! Slabs and depots, in shards, each under one lock. With the page heap, they make a `Heap`.

pub mod block;
mod heap;
pub mod live;
pub mod ring;
mod shard;
pub mod slab;

pub use heap::{Flushed, Heap};
