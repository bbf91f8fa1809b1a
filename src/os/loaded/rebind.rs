//! Changes what names lead to, in this process's copy of an object's tables.
//!
//! Where the system refuses to make a table writable, it stays as it is.

use super::Object;
use crate::os::{memory::page_size, syscall::syscall};
use core::ffi::{CStr, c_int};
use core::ops::Range;
use libc::{PF_W, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, PT_GNU_RELRO, PT_LOAD};

impl Object<'_> {
    /// Makes later searches for each name find the address beside it instead of this object's
    /// function. With `None` they pass this object by, as they do any symbol whose value is zero.
    ///
    /// # Safety
    /// Each address is of a function that can stand in, and nothing needs a name that goes.
    pub unsafe fn redefine<'a>(&self, names: impl Iterator<Item = (&'a CStr, Option<usize>)>) {
        self.unprotecting(self.symbols as usize, || {
            for (name, address) in names {
                if let Some(index) = self.definition(name) {
                    let value = address.map_or(0, |it| it.wrapping_sub(self.base));
                    // SAFETY: the symbol is in the table, which is writable now.
                    unsafe { (*self.symbols.cast_mut().add(index)).st_value = value as u64 };
                }
            }
        });
    }

    /// Sends this object's calls of each function to what `replacement` gives for its address.
    ///
    /// # Safety
    /// A replacement can stand in for the function.
    pub unsafe fn rebind(&self, replacement: impl Fn(usize) -> Option<usize>) {
        for (word, _) in self.bindings().filter(|(word, _)| word.is_multiple_of(8)) {
            // SAFETY: the loader has written an address there.
            if let Some(address) = replacement(unsafe { *(word as *const usize) }) {
                // SAFETY: the word is writable by then.
                self.unprotecting(word, || unsafe { *(word as *mut usize) = address });
            }
        }
    }

    /// The pages around `address` that the loader has protected alike, and how.
    fn protection(&self, address: usize) -> Option<(Range<usize>, c_int)> {
        let page_of = |offset: u64| self.base.wrapping_add(offset as usize) & !(page_size() - 1);
        // The loader leaves a page writable if this segment ends inside it.
        if let Some(it) = self.segment(PT_GNU_RELRO, address)
            && address < page_of(it.p_vaddr + it.p_memsz)
        {
            return Some((page_of(it.p_vaddr)..page_of(it.p_vaddr + it.p_memsz), PROT_READ));
        }
        let it = self.segment(PT_LOAD, address)?;
        let allowed = |flag, access| if it.p_flags & flag == 0 { 0 } else { access };
        let pages = page_of(it.p_vaddr)..page_of(it.p_vaddr + it.p_memsz - 1) + page_size();
        Some((pages, PROT_READ | allowed(PF_W, PROT_WRITE) | allowed(PF_X, PROT_EXEC)))
    }

    /// Runs `write` while the table at `address` is writable.
    fn unprotecting(&self, address: usize, write: impl FnOnce()) {
        let Some((pages, access)) = self.protection(address) else { return };
        // SAFETY: the pages never allow less than the loader did.
        let protect = |access: c_int| unsafe {
            syscall(libc::SYS_mprotect, [pages.start, pages.len(), access as usize])
        };
        if access & PROT_WRITE != 0 {
            write();
        } else if protect(access | PROT_WRITE).is_ok() {
            write();
            let _ = protect(access);
        }
    }
}
