//! Address space and the clocks, behind a trait so that tests can stand in for the kernel.

use super::address::{Address, Size, Span};
use super::clock::{self, Moment, ThreadClock};
use super::{presence, syscall::syscall};
use core::ops::Range;
use core::time::Duration;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Why a range could not be mapped at the address asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// The kernel has memory, but not there.
    Taken,
    NoMemory,
}

/// Advice that changes no contents, and that the kernel may ignore.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Advice {
    Huge,
    Small,
    /// Replace the range's small pages by a huge one now. Linux can since 6.1.
    Collapse,
}

/// What can be told about a page that may be anybody's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    /// The word looked at is not zero.
    Written,
    /// It is zero, but the page was there.
    Present,
    Absent,
    /// Or protected.
    Unmapped,
}

pub trait Kernel {
    /// Maps zeroed memory, at `hint` if that is free. Address 0 leaves the place to the kernel.
    fn map(&self, hint: Address, len: Size) -> Option<Span>;

    /// Gives the span back if it cannot be unmapped, as at `vm.max_map_count`.
    fn unmap(&self, span: Span) -> Result<(), Span>;

    /// Lengthens a span, moving it if need be. The kernel refuses one with mixed advice.
    fn remap(&self, span: Span, len: Size) -> Result<Span, Span>;

    /// Moves the pages of `from` to `to`, which is as long. A failure may leave `to` unmapped.
    fn transplant(&self, from: Span, to: Span) -> Result<(), Span>;

    /// Gives the pages back. They read as zero afterwards only if this returns true.
    fn purge(&self, span: &mut Span) -> bool;

    /// Lets the kernel take the pages when it needs them. Writing to one withdraws the offer.
    fn offer(&self, span: &mut Span);

    fn advise(&self, range: Range<Address>, advice: Advice);

    /// Looks at the page of `word`, which need not be mapped. Looking makes it present.
    fn inspect(&self, word: Address) -> Presence;

    /// Like `inspect`, and cheaper, for a page of `span`.
    fn is_present(&self, span: &Span, offset: Size) -> bool;

    fn now(&self) -> Moment;

    fn fine_time(&self) -> Duration;

    /// The error is an errno value: `EINVAL` once the thread has ended.
    fn cpu_time(&self, thread: ThreadClock) -> Result<Duration, i32>;

    fn nap(&self, time: Duration);

    /// Writes zeros. It is here so that a fake kernel can see which pages that brings in.
    fn clear(&self, span: &mut Span) {
        span.fill(0);
    }

    /// Maps exactly at `start`. This uses a plain hint because seccomp filters and old kernels
    /// refuse `MAP_FIXED_NOREPLACE`.
    fn map_at(&self, start: Address, len: Size) -> Result<Span, Refusal> {
        let span = self.map(start, len).ok_or(Refusal::NoMemory)?;
        if span.start() == start {
            return Ok(span);
        }
        self.discard(span);
        Err(Refusal::Taken)
    }

    /// Maps anywhere at a multiple of `align`, which is a power of two.
    fn map_aligned(&self, len: Size, align: Size) -> Option<Span> {
        let mut rest = self.map(Address(0), len + align.beyond(Size(page_size())))?;
        self.discard(rest.split_front(rest.start().round_up(align) - rest.start()));
        let span = rest.split_front(len);
        self.discard(rest);
        Some(span)
    }

    /// Unmaps a span. If that fails, only its addresses are lost.
    fn discard(&self, mut span: Span) {
        // Other threads cannot map while `munmap` frees pages, so it is left few to free.
        const AT_ONCE: Size = Size::mib(32);
        let (range, len) = (span.range(), span.len());
        while len > AT_ONCE && span.len() > Size::ZERO {
            self.purge(&mut span.split_front(AT_ONCE));
        }
        // SAFETY: the pieces of the span, together again.
        let span = unsafe { Span::claim(range) };
        if len > Size::ZERO
            && let Err(mut span) = self.unmap(span)
        {
            self.purge(&mut span);
        }
    }
}

pub struct Linux;

/// # Safety
/// The advice changes no contents that anybody needs.
unsafe fn madvise(range: Range<Address>, advice: i32) -> bool {
    let arguments = [range.start.0, (range.end - range.start).0, advice as usize];
    // SAFETY: the caller's promise.
    unsafe { syscall(libc::SYS_madvise, arguments) }.is_ok()
}

/// # Safety
/// The kernel has just mapped this range for the caller.
unsafe fn new_span(start: usize, len: Size) -> Span {
    // SAFETY: the caller's promise.
    unsafe { Span::claim(Address(start)..Address(start) + len) }
}

impl Kernel for Linux {
    fn map(&self, hint: Address, len: Size) -> Option<Span> {
        let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
        // SAFETY: without MAP_FIXED, a new mapping replaces nothing.
        unsafe {
            let start = syscall(libc::SYS_mmap, [hint.0, len.0, protection, flags, usize::MAX]);
            Some(new_span(start.ok()?, len))
        }
    }

    fn unmap(&self, span: Span) -> Result<(), Span> {
        // SAFETY: the span is given up.
        unsafe { syscall(libc::SYS_munmap, [span.start().0, span.len().0]) }.map(drop).or(Err(span))
    }

    fn remap(&self, span: Span, len: Size) -> Result<Span, Span> {
        let arguments = [span.start().0, span.len().0, len.0, libc::MREMAP_MAYMOVE as usize];
        // SAFETY: the span is given up for the new one.
        unsafe { syscall(libc::SYS_mremap, arguments).map(|start| new_span(start, len)) }
            .or(Err(span))
    }

    fn transplant(&self, from: Span, to: Span) -> Result<(), Span> {
        let flags = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as usize;
        let arguments = [from.start().0, from.len().0, to.len().0, flags, to.start().0];
        // SAFETY: both spans are given up.
        unsafe { syscall(libc::SYS_mremap, arguments) }.map(drop).or(Err(from))
    }

    fn purge(&self, span: &mut Span) -> bool {
        // SAFETY: the span's holder gives the contents up.
        unsafe { madvise(span.range(), libc::MADV_DONTNEED) && presence::purging_zeroes() }
    }

    fn offer(&self, span: &mut Span) {
        // SAFETY: as in `purge`.
        unsafe { madvise(span.range(), libc::MADV_FREE) };
    }

    fn advise(&self, range: Range<Address>, advice: Advice) {
        /// Older C libraries lack the name.
        const MADV_COLLAPSE: i32 = 25;
        let advice = match advice {
            Advice::Huge => libc::MADV_HUGEPAGE,
            Advice::Small => libc::MADV_NOHUGEPAGE,
            Advice::Collapse => MADV_COLLAPSE,
        };
        // SAFETY: none of these changes contents.
        unsafe { madvise(range, advice) };
    }

    fn inspect(&self, word: Address) -> Presence {
        presence::inspect(word)
    }

    fn is_present(&self, span: &Span, offset: Size) -> bool {
        presence::is_present(span, offset)
    }

    #[inline]
    fn now(&self) -> Moment {
        clock::coarse()
    }

    fn fine_time(&self) -> Duration {
        clock::fine()
    }

    fn cpu_time(&self, thread: ThreadClock) -> Result<Duration, i32> {
        clock::read(thread.0)
    }

    fn nap(&self, time: Duration) {
        clock::nap(time);
    }
}

pub fn page_size() -> usize {
    // SAFETY: reads the auxiliary vector, which the loader records before any call reaches us.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}
