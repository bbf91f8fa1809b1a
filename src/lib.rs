//! A fast memory allocator for Linux that stops double frees by default.
//!
//! ```
//! #[global_allocator]
//! static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;
//!
//! let words = vec![String::from("served"), String::from("by hakmem")];
//! println!("{} bytes live", hakmem::stats().live);
//! # drop(words);
//! ```
//!
//! The crate is `no_std`, needs no C compiler, and does not replace the process's `malloc`; for
//! that there is `libhakmem.so`. Both read the same `HAKMEM_*` environment variables.
//!
//! A shared library that uses this crate stays loaded after `dlclose`, because its heap and its
//! threads' destructors outlive the call.

#![no_std]

#[cfg(not(all(
    target_os = "linux",
    any(target_env = "gnu", target_env = "musl"),
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("hakmem supports only 64-bit Linux with glibc or musl, on x86-64 or aarch64");

#[cfg(test)]
extern crate std;

// The layers, from the bottom up. Each uses only those before it.
mod os;

mod config;

mod meta;

mod pages;

mod slabs;

mod cache;

mod heaps;

mod upkeep;

mod observe;

mod entry;

pub use entry::{compact::compact, global::Hakmem, heaps::owned::Heap};
pub use observe::stats::{BinStats, Stats};

use observe::stats::Reading;

/// Gives every free page back to the kernel, and returns how many bytes that was.
///
/// This empties the caches of the calling thread and of sleeping ones. Threads that are running
/// empty theirs within a thousand allocations.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;
///
/// drop(std::hint::black_box(vec![1u8; 4 << 20]));
/// assert!(hakmem::trim() >= 4 << 20);
/// assert_eq!(hakmem::stats().dirty, 0);
/// ```
pub fn trim() -> usize {
    upkeep::ALLOCATOR.trim(cache::Cache::current()).0
}

/// The heap in bytes, now. It is exact while no other thread allocates or frees.
///
/// ```
/// # #[global_allocator]
/// # static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;
/// let before = hakmem::stats().live;
/// let buffer = std::hint::black_box(vec![0u8; 1 << 20]);
/// assert!(hakmem::stats().live - before >= buffer.len());
/// ```
pub fn stats() -> Stats {
    Reading::take().totals
}

/// The part of `stats().dirty` that the kernel may take whenever it is short of memory. It counts
/// as resident until then.
///
/// ```
/// # #[global_allocator]
/// # static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;
/// for _ in 0..3 {
///     drop(std::hint::black_box(vec![1u8; 100 << 20]));
/// }
/// assert!(hakmem::lazy_bytes() >= 36 << 20);
/// assert!(hakmem::stats_json().to_string().contains(&format!(r#""lazy":{},"#, hakmem::lazy_bytes())));
/// hakmem::trim();
/// assert_eq!(hakmem::lazy_bytes(), 0);
/// ```
pub fn lazy_bytes() -> usize {
    Reading::take().lazy
}

/// The slots of every bin, now.
///
/// ```
/// # #[global_allocator]
/// # static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;
/// let boxes: Vec<Box<[u8; 40]>> = (0..100).map(|_| Box::new([0; 40])).collect();
/// assert!(hakmem::bin_stats().any(|bin| bin.size == 48 && bin.live >= boxes.len()));
/// ```
pub fn bin_stats() -> impl ExactSizeIterator<Item = BinStats> {
    Reading::take().bins()
}

/// One reading of the heap, which displays as the JSON object of `HAKMEM_STATS=json`.
///
/// ```
/// assert!(hakmem::stats_json().to_string().contains(r#""bytes":{"live":"#));
/// ```
pub fn stats_json() -> impl core::fmt::Display {
    let reading = Reading::take();
    core::fmt::from_fn(move |out| write!(out, "{}", reading.json()))
}

/// Writes the heap profile to `$HAKMEM_HEAP_PROFILE.PID` now.
///
/// # Errors
/// An errno value: `ENOTSUP` if the variable is not set, or why the file could not be written.
///
/// ```
/// if let Err(errno) = hakmem::dump_heap_profile() {
///     eprintln!("no profile: {}", std::io::Error::from_raw_os_error(errno));
/// }
/// ```
pub fn dump_heap_profile() -> Result<(), i32> {
    observe::profile::dump()
}

/// Starts the heap profiler, with an empty profile. If it runs already, this only sets the rate.
///
/// `rate` is the mean number of bytes between samples: 1 records every allocation, and 0 means the
/// default. The calling thread is sampled at once, and each other from its next tick.
///
/// ```
/// # #[global_allocator]
/// # static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;
/// hakmem::start_heap_profile(0);
/// let table = std::hint::black_box(vec![0u8; 8 << 20]);
/// hakmem::stop_heap_profile();
/// let profile = hakmem::heap_profile().expect("there is memory");
/// assert!(profile.starts_with(b"\x1f\x8b"), "it is gzip");
/// ```
pub fn start_heap_profile(rate: usize) {
    entry::tick::start_profile(rate);
}

/// Stops sampling. The profile stays until the next start, and still follows its blocks' frees.
pub fn stop_heap_profile() {
    observe::profile::stop();
}

/// The heap profile as the bytes of a file for pprof, such as a service gives for
/// `/debug/pprof/heap`. It reads the program's files to name the functions.
///
/// # Errors
/// An errno value: `ENOTSUP` if the profiler has never run, or `ENOMEM`.
pub fn heap_profile() -> Result<impl core::ops::Deref<Target = [u8]> + Send, i32> {
    observe::profile::export()
}

/// The bytes that the calling thread has asked for since it first called this. Frees do not lower
/// it, so the difference of two calls is what the code between them allocated.
///
/// ```
/// # #[global_allocator]
/// # static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;
/// let before = hakmem::thread_allocated();
/// drop(std::hint::black_box(vec![0u8; 100]));
/// assert_eq!(hakmem::thread_allocated() - before, 100);
/// ```
pub fn thread_allocated() -> u64 {
    entry::tick::thread_allocated()
}

/// What the C exports are made of. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::config::bins::MIN_ALIGN;
    pub use crate::entry::arms::{enter_monolithic, enter_unified};
    pub use crate::entry::free::free;
    pub mod heaps {
        pub use crate::entry::heaps::{
            allocate, allocate_aligned, allocate_zeroed, create, destroy, reset, used,
        };
    }
    pub use crate::entry::malloc::{
        allocate, allocate_aligned, allocate_zeroed, take_cached, take_over_aligned,
    };
    pub use crate::entry::realloc::{reallocate, usable_size};
    pub use crate::entry::sizes::{owns, resize_in_place, usable_size_for};
    pub use crate::entry::tick::{set_perturb, set_trim_threshold};
    pub use crate::heaps::PrivateHeap;
    pub use crate::observe::stats::Reading;
    pub use crate::os::c_library::{keeping_errno, lend_record, set_errno};
    pub use crate::os::foreign::{Allocator, MIMALLOC, TCMALLOC, jemalloc};
    pub use crate::os::loaded;
    pub use crate::os::memory::page_size;
    pub use crate::os::text::{File, say};
}
