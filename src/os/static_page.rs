//! A page among the statics that can be given advice of its own.

use super::address::{Address, Size};
use super::syscall::syscall;
use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU32;

/// The largest page size.
const LEN: Size = Size::kib(64);

/// Twice as long as it needs to be, because loaders do not align statics beyond a page.
pub struct StaticPage(UnsafeCell<[u32; 2 * LEN.0 / 4]>);

// SAFETY: it is reached only through atomics.
unsafe impl Sync for StaticPage {}

impl StaticPage {
    pub const fn new() -> Self {
        Self(UnsafeCell::new([0; _]))
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU32; 2] {
        // SAFETY: the rounded address is inside the array.
        unsafe { &*Address(self.0.get() as usize).round_up(LEN).pointer().cast() }
    }

    /// Returns whether the kernel took the advice.
    pub fn advise(&self, advice: i32) -> bool {
        let arguments = [self.words().as_ptr() as usize, LEN.0, advice as usize];
        // SAFETY: the range is this static's alone, and any contents are valid for it.
        unsafe { syscall(libc::SYS_madvise, arguments) }.is_ok()
    }
}
