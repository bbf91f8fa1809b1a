//! Black-box tests: each runs a program from `tests/c` on `libhakmem.so`. See `tests/README.md`.

#[macro_use]
mod harness;

mod allocators;
mod compaction;
mod contract;
mod exit_report;
mod explained;
#[cfg(target_arch = "x86_64")]
mod fast_paths;
mod fault_injection;
mod guard;
mod heaps;
mod host;
mod layout;
mod load;
mod memory;
mod misuse;
mod paths;
mod settings;
mod shadow_model;
mod shared_library;
mod statistics;
mod system;
mod tuning;
