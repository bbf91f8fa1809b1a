//! Pages that fault when they are touched.

use super::address::{Address, Size, Span};
use super::syscall::syscall;
use core::ops::Range;

fn map(at: Address, len: Size, flags: i32) -> Option<Address> {
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags) as usize;
    // SAFETY: only `wipe` names an address, and it has the span.
    unsafe { syscall(libc::SYS_mmap, [at.0, len.0, libc::PROT_NONE as usize, flags, usize::MAX]) }
        .map(Address)
        .ok()
}

/// Maps inaccessible pages, which count as no memory.
pub fn reserve(len: Size) -> Option<Span> {
    // SAFETY: the kernel has just mapped them.
    map(Address(0), len, 0).map(|start| unsafe { Span::claim(start..start + len) })
}

/// Makes a span as `reserve` gives it. Here and below, the kernel refuses at `vm.max_map_count`.
pub fn wipe(span: &mut Span) -> bool {
    map(span.start(), span.len(), libc::MAP_FIXED).is_some()
}

/// # Safety
/// The pages are the caller's, and no correct code touches them while they are closed.
pub unsafe fn set_open(pages: Range<Address>, is_open: bool) -> bool {
    let access = if is_open { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
    let arguments = [pages.start.0, (pages.end - pages.start).0, access as usize];
    // SAFETY: the caller's promise.
    unsafe { syscall(libc::SYS_mprotect, arguments) }.is_ok()
}
