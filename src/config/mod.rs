//! What never changes while the process runs: sizes, the header, the switches and the faults.

pub mod bins;
pub mod header;
pub mod misuse;
pub mod snapshot;
