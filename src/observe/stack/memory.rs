//! Reading addresses that a wrong rule, or a race with `dlclose`, may have made up.

use crate::os::{mapped::is_readable, process::scramble, tls};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The smallest page size.
const PAGE: usize = 4096;

/// Pages that walks have read, each mixed with its thread, so that no other thread trusts one
/// after that stack is unmapped. With these, a usual walk makes no system call.
static STACK_PAGES: [AtomicUsize; 2048] = [const { AtomicUsize::new(0) }; 2048];

pub struct Memory {
    /// The page last found readable.
    page: usize,
}

impl Memory {
    pub const fn new() -> Self {
        // No masked address equals this.
        Self { page: 8 }
    }

    #[inline(always)]
    fn word_if(&mut self, address: usize, readable: fn(usize) -> bool) -> Option<usize> {
        // The mask keeps the low bits, so a misaligned address never equals the last page.
        let page = address & !(PAGE - 8);
        if page != self.page {
            self.page = (page.is_multiple_of(8) && readable(page)).then_some(page)?;
        }
        // SAFETY: the word is aligned, in a readable page.
        Some(unsafe { (address as *const usize).read_volatile() })
    }

    pub fn word(&mut self, address: usize) -> Option<usize> {
        self.word_if(address, is_readable)
    }

    /// A word that should be on one of this thread's stacks.
    #[inline(always)]
    pub fn stack_word(&mut self, address: usize) -> Option<usize> {
        self.word_if(address, is_stack_page)
    }
}

#[inline(never)]
fn is_stack_page(page: usize) -> bool {
    let key = page ^ scramble(tls::address());
    let known = &STACK_PAGES[key / PAGE % STACK_PAGES.len()];
    known.load(Relaxed) == key || is_readable(page).then(|| known.store(key, Relaxed)).is_some()
}

/// The `len` records at `address`, if they are aligned and readable now.
///
/// # Safety
/// Any bytes are a valid `T`, and the memory stays as it is while the result is in use.
pub unsafe fn records<T>(address: usize, len: usize) -> Option<&'static [T]> {
    let end = address.checked_add(len * size_of::<T>())?;
    let readable = (address & !(PAGE - 1)..end).step_by(PAGE).all(is_readable);
    // SAFETY: the checks, and the caller's promise.
    (readable && address != 0 && address.is_multiple_of(align_of::<T>()))
        .then(|| unsafe { core::slice::from_raw_parts(address as *const T, len) })
}
