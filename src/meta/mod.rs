//! Memory and containers for the allocator's own use. None of it is ever part of a user's block,
//! so a write after free cannot reach it.

pub mod array;
pub mod map;
pub mod pool;
