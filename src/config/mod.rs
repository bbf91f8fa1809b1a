//! What is fixed or chosen from outside: sizes, the header, the switches and the faults.

pub mod bins;
pub mod header;
pub mod misuse;
pub mod snapshot;
pub mod tuning;
