//! A shared library on the crate.

use std::hint::black_box;

#[global_allocator]
static A: hakmem::Hakmem = hakmem::Hakmem;

/// Allocates, and returns the bytes that were then live in this library's heap.
#[unsafe(no_mangle)]
extern "C" fn plugin_work() -> usize {
    let _blocks: Vec<_> = black_box((0..1000).map(|_| vec![1u8; 1000]).collect());
    hakmem::stats().live
}
