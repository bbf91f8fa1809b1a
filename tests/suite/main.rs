//! Black-box tests: each runs a program from `tests/c` on `libhakmem.so`. See `tests/README.md`.

#[macro_use]
mod harness;

mod contract;
mod shadow_model;
