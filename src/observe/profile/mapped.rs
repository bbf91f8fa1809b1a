//! Files as memory. `syscall` stands in for `open` and `mmap`, which another preload may wrap.

use crate::os::glibc::keeping_errno;
use crate::os::memory::{Linux, Os};
use core::ffi::{CStr, c_int, c_long};
use libc::syscall;

/// A whole file, read-only.
pub struct MappedFile {
    start: usize,
    len: usize,
}

/// Maps the start of the open `file`, and closes it.
fn map_and_close(file: c_long, len: usize, protection: c_int) -> Option<usize> {
    let (protection, flags) = (protection as usize, libc::MAP_PRIVATE as usize);
    // SAFETY: the kernel picks an unused address, and the descriptor is ours.
    unsafe {
        let start = syscall(libc::SYS_mmap, 0usize, len, protection, flags, file, 0usize);
        syscall(libc::SYS_close, file);
        start.try_into().ok()
    }
}

impl MappedFile {
    pub fn open(path: &CStr) -> Option<Self> {
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK;
        // SAFETY: the path ends in a NUL. With a descriptor of -1, the later calls fail too.
        keeping_errno(|| unsafe {
            let file = syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags);
            let len = syscall(libc::SYS_lseek, file, 0usize, libc::SEEK_END) as usize;
            Some(Self { start: map_and_close(file, len, libc::PROT_READ)?, len })
        })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is mapped until `self` is dropped.
        unsafe { core::slice::from_raw_parts(self.start as *const u8, self.len) }
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and nothing borrows it.
        unsafe { Linux.unmap(self.start, self.len) };
    }
}

/// Adds a page named `/memfd:NAME (deleted)` to the mappings. `fork` keeps it and `exec` drops it.
pub fn leave_mark(name: &CStr) {
    keeping_errno(|| {
        // SAFETY: the name ends in a NUL.
        let file = unsafe { syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC) };
        map_and_close(file, 1, libc::PROT_NONE)
    });
}
