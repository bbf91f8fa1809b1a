//! Address space and the clock, behind a trait so that tests can stand in for the kernel.

use super::syscall::syscall;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Why a range could not be mapped at the address asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// The kernel has memory, but not there.
    Taken,
    NoMemory,
}

pub trait Os {
    /// Maps zeroed memory, at `hint` if that is free. A hint of 0 leaves the place to the kernel.
    fn map(&mut self, hint: usize, len: usize) -> Option<usize>;

    /// # Safety
    /// The range is the caller's, and nothing uses it again unless this returns false.
    unsafe fn unmap(&mut self, start: usize, len: usize) -> bool;

    /// Resizes a mapping, moving it if need be.
    ///
    /// # Safety
    /// The range is one whole mapping of the caller's.
    unsafe fn remap(&mut self, start: usize, len: usize, new_len: usize) -> Option<usize>;

    /// Gives the pages back. They read as zero afterwards only if this returns true.
    ///
    /// # Safety
    /// The range is the caller's, and its contents are not needed.
    unsafe fn purge(&mut self, start: usize, len: usize) -> bool;

    /// Asks for huge pages in the range, or forbids them. The kernel may ignore either.
    fn advise_huge(&mut self, start: usize, len: usize, huge: bool);

    /// Asks for the range's small pages to be replaced by a huge one now. Linux can since 6.1.
    fn collapse(&mut self, start: usize, len: usize);

    fn seconds(&mut self) -> u64;

    /// Maps exactly at `start`. This uses a plain hint because seccomp filters and old kernels
    /// refuse `MAP_FIXED_NOREPLACE`.
    fn map_at(&mut self, start: usize, len: usize) -> Result<(), Refusal> {
        let mapped = self.map(start, len).ok_or(Refusal::NoMemory)?;
        if mapped == start {
            return Ok(());
        }
        // SAFETY: mapped just now and never shared.
        unsafe { self.unmap(mapped, len) };
        Err(Refusal::Taken)
    }

    /// Maps anywhere at a multiple of `align`, which is a power of two.
    fn map_aligned(&mut self, len: usize, align: usize) -> Option<usize> {
        let slack = align.saturating_sub(page_size());
        let mapped = self.map(0, len.checked_add(slack)?)?;
        let start = mapped.next_multiple_of(align);
        let before = start - mapped;
        for (edge, len) in [(mapped, before), (start + len, slack - before)] {
            if len > 0 {
                // SAFETY: mapped just now and outside the result. A failure costs address space.
                unsafe { self.unmap(edge, len) };
            }
        }
        Some(start)
    }
}

pub struct Linux;

impl Os for Linux {
    fn map(&mut self, hint: usize, len: usize) -> Option<usize> {
        let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
        // SAFETY: without MAP_FIXED, a new mapping replaces nothing.
        unsafe { syscall(libc::SYS_mmap, [hint, len, protection, flags, usize::MAX]) }.ok()
    }

    unsafe fn unmap(&mut self, start: usize, len: usize) -> bool {
        // SAFETY: the caller gives the range up.
        unsafe { syscall(libc::SYS_munmap, [start, len]) }.is_ok()
    }

    unsafe fn remap(&mut self, start: usize, len: usize, new_len: usize) -> Option<usize> {
        let flags = libc::MREMAP_MAYMOVE as usize;
        // SAFETY: the mapping is the caller's.
        unsafe { syscall(libc::SYS_mremap, [start, len, new_len, flags]) }.ok()
    }

    unsafe fn purge(&mut self, start: usize, len: usize) -> bool {
        // SAFETY: the caller gives the contents up. MADV_FREE would not show in RSS.
        unsafe { syscall(libc::SYS_madvise, [start, len, libc::MADV_DONTNEED as usize]) }.is_ok()
    }

    fn advise_huge(&mut self, start: usize, len: usize, huge: bool) {
        let advice = if huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
        advise(start, len, advice);
    }

    fn collapse(&mut self, start: usize, len: usize) {
        advise(start, len, libc::MADV_COLLAPSE);
    }

    fn seconds(&mut self) -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        let clock = libc::CLOCK_MONOTONIC_COARSE as usize;
        // SAFETY: `time` is writable. If the call is refused, time stands still.
        let _ = unsafe { syscall(libc::SYS_clock_gettime, [clock, &raw mut time as usize]) };
        time.tv_sec as u64
    }
}

fn advise(start: usize, len: usize, advice: i32) {
    // SAFETY: callers give only advice that changes no contents.
    let _ = unsafe { syscall(libc::SYS_madvise, [start, len, advice as usize]) };
}

pub fn page_size() -> usize {
    // SAFETY: reads the auxiliary vector, which the loader records before any call reaches us.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}
