//! jemalloc, for programs that give it arenas of their own.
//!
//! `arenas.lookup` tells whether an address is jemalloc's, but up to version 5.3.0 it crashes unless
//! jemalloc has had a block nearby. So the zones in which it has had one are noted here.

use super::allocator::{Allocator, Functions};
use core::ffi::{CStr, c_char, c_int, c_uint};
use core::mem::transmute;
use core::ptr::null;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// `MALLOCX_TCACHE_NONE`
pub(super) const NO_CACHE: c_int = 1 << 8;
/// The least that one leaf of jemalloc's address map covers.
const ZONE: usize = 1 << 27;

pub(super) static JEMALLOC: Allocator = Allocator::new(
    &[c"dallocx", c"sallocx", c"mallctl", c"mallocx", c"nallocx"],
    |functions, address| {
        let (word, bit) = zone_of(address);
        word.load(Relaxed) & bit != 0 && is_in_an_arena(functions, address)
    },
);

/// Zones that are 32 TiB apart share a bit.
fn zone_of(address: usize) -> (&'static AtomicU64, u64) {
    static ZONES: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];
    (&ZONES[address / ZONE / 64 % ZONES.len()], 1 << (address / ZONE % 64))
}

fn note(address: usize) {
    let (word, bit) = zone_of(address);
    if word.load(Relaxed) & bit == 0 {
        word.fetch_or(bit, Relaxed);
    }
}

/// What `mallctl` gives for `name`, whose type is `T`. The error is an errno value.
fn control<T: Default>(
    functions: Functions,
    name: &CStr,
    input: Option<usize>,
) -> Result<T, c_int> {
    type Mallctl = extern "C" fn(*const c_char, *mut u8, &mut usize, *const usize, usize) -> c_int;
    // SAFETY: that is its signature, and it keeps to the lengths that it is given.
    let mallctl = unsafe { transmute::<usize, Mallctl>(functions[2]) };
    let mut output = T::default();
    let (input, len) = input.as_ref().map_or((null(), 0), |it| (it, size_of::<usize>()));
    match mallctl(name.as_ptr(), (&raw mut output).cast(), &mut size_of::<T>(), input, len) {
        0 => Ok(output),
        error => Err(error),
    }
}

/// Before version 5.1 there is no way to ask.
fn is_in_an_arena(functions: Functions, address: usize) -> bool {
    matches!(
        control::<c_uint>(functions, c"arenas.lookup", Some(address)),
        Ok(_) | Err(libc::ENOENT)
    )
}

/// Whether jemalloc has blocks besides those that it keeps for itself.
fn is_in_use(functions: Functions) -> bool {
    let figure = |name| control::<usize>(functions, name, None).unwrap_or(0);
    // Writing the epoch refreshes the figures. Arena 4096 is the sum of all.
    control::<u64>(functions, c"epoch", Some(1)).is_ok()
        && figure(c"stats.allocated") > figure(c"stats.arenas.4096.internal")
}

/// Whether `address` is a block that the program got from jemalloc behind hakmem's back, through
/// `dlsym` or `RTLD_DEEPBIND`. While jemalloc has blocks, a wild address may crash this.
pub(super) fn has_unseen_block(address: usize) -> bool {
    let has = JEMALLOC.load().is_some_and(|it| is_in_use(it) && is_in_an_arena(it, address));
    if has {
        note(address);
    }
    has
}

/// jemalloc's own `mallocx`, if it is loaded.
pub fn allocate(size: usize, flags: c_int) -> Option<*mut u8> {
    let [.., mallocx, _] = JEMALLOC.load()?;
    // SAFETY: that is its signature.
    let block =
        unsafe { transmute::<usize, extern "C" fn(usize, c_int) -> *mut u8>(mallocx)(size, flags) };
    if !block.is_null() {
        note(block as usize);
    }
    Some(block)
}

/// jemalloc's own `nallocx`, if it is loaded.
pub fn usable_size_for(size: usize, flags: c_int) -> Option<usize> {
    let [.., nallocx] = JEMALLOC.load()?;
    // SAFETY: that is its signature.
    Some(unsafe { transmute::<usize, extern "C" fn(usize, c_int) -> usize>(nallocx)(size, flags) })
}
