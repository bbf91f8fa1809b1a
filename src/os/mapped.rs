//! Files as memory.

use super::address::{Address, Span};
use super::memory::{Kernel, Linux};
use super::{syscall::syscall, text::File};
use core::ffi::{CStr, c_int};

/// A whole file, read-only.
pub struct MappedFile {
    start: usize,
    len: usize,
}

/// Maps the start of `file`, and closes it.
fn map_and_close(file: File, len: usize, protection: c_int) -> Option<usize> {
    let (protection, flags) = (protection as usize, libc::MAP_PRIVATE as usize);
    // SAFETY: the kernel picks an unused address.
    let start = unsafe { syscall(libc::SYS_mmap, [0, len, protection, flags, file.0]) };
    file.close();
    start.ok()
}

impl MappedFile {
    pub fn open(path: &CStr) -> Option<Self> {
        let file = File::open(path, libc::O_RDONLY | libc::O_NONBLOCK).ok()?;
        let len = file.status().map_or(0, |status| status.st_size as usize);
        Some(Self { start: map_and_close(file, len, libc::PROT_READ)?, len })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is mapped until `self` is dropped.
        unsafe { core::slice::from_raw_parts(self.start as *const u8, self.len) }
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and nothing borrows it.
        let _ = Linux
            .unmap(unsafe { Span::claim(Address(self.start)..Address(self.start + self.len)) });
    }
}

/// Adds a page named `/memfd:NAME (deleted)` to the mappings. `fork` keeps it and `exec` drops it.
pub fn leave_mark(name: &CStr) {
    let flags = libc::MFD_CLOEXEC as usize;
    // SAFETY: the name ends in a NUL.
    if let Ok(file) = unsafe { syscall(libc::SYS_memfd_create, [name.as_ptr() as usize, flags]) } {
        map_and_close(File(file), 1, libc::PROT_NONE);
    }
}

/// Whether the page that starts at `page` can be read now.
#[cold]
pub fn is_readable(page: usize) -> bool {
    // The kernel compares the word with 0, and then wakes and moves no waiter. Sandboxes allow it.
    let operation = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the kernel only reads, and reports a fault as an error.
    let result = unsafe { syscall(libc::SYS_futex, [page, operation, 0, 0, page, 0]) };
    matches!(result, Ok(_) | Err(libc::EAGAIN))
}
