//! Whether pages are there. `mincore` would say, but sandboxes forbid it, so a read is timed
//! against a known page fault. A wrong answer costs time or memory, never contents.

use super::address::{Address, Size, Span};
use super::{clock, memory::Presence, static_page::StaticPage, syscall::syscall};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;
use once_cell::race::OnceNonZeroUsize;

const LEAST_PAGE: usize = 4096;

static SCRATCH: StaticPage = StaticPage::new();

/// Under qemu-user 5, `MADV_DONTNEED` succeeds and does nothing. Only a yes is remembered, since
/// two threads that try at once can get a false no.
pub fn purging_zeroes() -> bool {
    static SEEN: AtomicBool = AtomicBool::new(false);
    if !SEEN.load(Relaxed) {
        let word = &SCRATCH.words()[0];
        word.store(1, Relaxed);
        if SCRATCH.advise(libc::MADV_DONTNEED) && word.load(Relaxed) == 0 {
            SEEN.store(true, Relaxed);
        }
    }
    SEEN.load(Relaxed)
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = clock::fine();
    let result = core::hint::black_box(work());
    (result, clock::fine().saturating_sub(start))
}

/// A read that takes this long has faulted: a part of the quickest of some real faults, which a busy
/// core makes up to half as slow again.
fn fault_time() -> Duration {
    static NANOS: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let one_fault = |_| {
        SCRATCH.advise(libc::MADV_DONTNEED);
        timed(|| SCRATCH.words()[0].load(Relaxed)).1.as_nanos() as usize
    };
    let measure = || ((0..12).map(one_fault).min().unwrap_or(0) * 5 / 8 + 1).try_into();
    Duration::from_nanos(NANOS.get_or_try_init(measure).map_or(0, |nanos| nanos.get() as u64))
}

/// A page that misses every cache can be as slow as a fault, so its contents count too.
pub fn is_present(span: &Span, offset: Size) -> bool {
    assert!(offset < span.len());
    let start = offset.0 / LEAST_PAGE * LEAST_PAGE;
    let len = LEAST_PAGE.min(span.len().0 - start);
    // SAFETY: the bytes are in the span.
    unsafe {
        let page = (span.start() + Size(start)).pointer();
        fault_time() > timed(|| page.read_volatile()).1
            || core::slice::from_raw_parts(page, len).iter().fold(0, |all, byte| all | byte) != 0
    }
}

/// The program may have protected or unmapped the page, so the kernel does the reading: a requeue
/// of no waiters compares the word with zero.
pub fn inspect(word: Address) -> Presence {
    let operation = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG) as usize;
    let other = SCRATCH.words().as_ptr() as usize;
    // SAFETY: wakes and moves no thread, and writes nothing.
    let compare = || unsafe { syscall(libc::SYS_futex, [word.0, operation, 0, 0, other, 0]) };
    match timed(compare) {
        (Err(libc::EAGAIN), _) => Presence::Written,
        (Err(libc::EFAULT), _) => Presence::Unmapped,
        (Ok(_), first) if first < timed(compare).1 + fault_time() => Presence::Present,
        _ => Presence::Absent,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory::{Kernel, Linux, page_size};

    #[test]
    fn inspecting_finds_a_written_word_and_survives_a_protected_page() {
        let mut span = Linux.map(Address(0), Size(page_size())).unwrap();
        assert_ne!(inspect(span.start()), Presence::Written);
        span.fill(1);
        assert_eq!(inspect(span.start()), Presence::Written);
        // SAFETY: the page is this test's.
        unsafe { libc::mprotect(span.start().pointer().cast(), span.len().0, libc::PROT_NONE) };
        assert_eq!(inspect(span.start()), Presence::Unmapped);
    }
}
