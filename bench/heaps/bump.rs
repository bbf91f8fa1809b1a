//! bumpalo behind C functions, so that it pays for a call as the other two do.

use bumpalo::Bump;
use std::alloc::Layout;
use std::ptr::NonNull;

#[unsafe(no_mangle)]
extern "C" fn bump_new() -> Box<Bump> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn bump_malloc(bump: &Bump, size: usize) -> Option<NonNull<u8>> {
    bump.try_alloc_layout(Layout::from_size_align(size, 16).ok()?).ok()
}

#[unsafe(no_mangle)]
extern "C" fn bump_destroy(_: Box<Bump>) {}
