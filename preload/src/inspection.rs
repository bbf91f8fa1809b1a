//! The functions that look at the heap or tidy it: glibc's, and those of `hakmem.h`.

use allocator::internal::{File, Reading, set_errno, set_perturb, set_trim_threshold};
use allocator::{BinStats, Stats};
use core::ffi::{c_char, c_int};
use core::fmt::{self, Write};

export!(
    fn hakmem_version() -> *const c_char {
        concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
    }
);

export!(
    fn hakmem_trim() -> usize {
        allocator::trim()
    }
);

export!(
    fn malloc_trim(_pad: usize) -> c_int {
        c_int::from(allocator::trim() > 0)
    }
);

// glibc's other parameters tune parts that hakmem does not have. Like glibc with a parameter that
// it does not know, this reports success.
export!(fn mallopt | __libc_mallopt(parameter: c_int, value: c_int) -> c_int {
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_PERTURB: c_int = -6;
    match parameter {
        M_TRIM_THRESHOLD => set_trim_threshold(usize::try_from(value).unwrap_or(usize::MAX)),
        M_PERTURB => set_perturb(value as u8),
        _ => {}
    }
    1
});

export!(
    fn hakmem_dump_heap_profile() -> c_int {
        allocator::dump_heap_profile().err().unwrap_or(0)
    }
);

export!(
    fn hakmem_get_stats(stats: *mut Stats) {
        // SAFETY: the caller passes a writable struct.
        unsafe { stats.write(allocator::stats()) }
    }
);

export!(
    fn hakmem_get_bin_stats(out: *mut BinStats, capacity: usize) -> usize {
        let bins = allocator::bin_stats();
        let count = bins.len();
        // SAFETY: the caller passes room for `capacity` entries.
        bins.take(capacity)
            .enumerate()
            .for_each(|(index, bin)| unsafe { out.add(index).write(bin) });
        count
    }
);

/// Passes each piece of formatted text to a closure, which says whether to go on.
struct Sink<F>(F);

impl<F: FnMut(&[u8]) -> bool> Write for Sink<F> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0(text.as_bytes()).then_some(()).ok_or(fmt::Error)
    }
}

export!(
    fn hakmem_stats_json(buffer: *mut u8, size: usize) -> usize {
        let mut len = 0;
        let append = |text: &[u8]| {
            let fits = text.len().min(size.saturating_sub(len));
            // SAFETY: the caller passes room for `size` bytes.
            (0..fits).for_each(|index| unsafe { buffer.add(len + index).write(text[index]) });
            len += text.len();
            true
        };
        let _ = write!(Sink(append), "{}", allocator::stats_json());
        if size > 0 {
            // SAFETY: as above.
            unsafe { buffer.add(len.min(size - 1)).write(0) };
        }
        len
    }
);

export!(
    fn malloc_stats() {
        let _ = File::STDERR.print(format_args!("{}", Reading::take().text()));
    }
);

export!(
    fn malloc_info(options: c_int, stream: *mut libc::FILE) -> c_int {
        if options != 0 {
            set_errno(libc::EINVAL);
            return -1;
        }
        // SAFETY: the caller passes an open stream. No lock of ours is held, so stdio may allocate.
        let append = |text: &[u8]| unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream) } == text.len();
        write!(Sink(append), "{}", Reading::take().xml()).map_or(-1, |()| 0)
    }
);

/// glibc's `struct mallinfo` and `struct mallinfo2`, which musl lacks.
#[repr(C)]
pub struct Mallinfo<T> {
    arena: T,
    ordblks: T,
    smblks: T,
    hblks: T,
    hblkhd: T,
    usmblks: T,
    fsmblks: T,
    uordblks: T,
    fordblks: T,
    keepcost: T,
}

/// As in glibc, blocks with a mapping of their own are counted apart from the arena.
fn info() -> Mallinfo<usize> {
    let reading = Reading::take();
    let Stats { live, cached, dirty, resident, .. } = reading.totals;
    let (huge_blocks, huge_bytes) = reading.huge;
    Mallinfo {
        arena: resident.max(live) - huge_bytes,
        ordblks: reading.bins_in_use().map(|bin| bin.unused).sum(),
        smblks: reading.bins_in_use().map(|bin| bin.cached).sum(),
        hblks: huge_blocks,
        hblkhd: huge_bytes,
        usmblks: 0,
        fsmblks: cached,
        uordblks: live - huge_bytes,
        fordblks: resident.saturating_sub(live),
        keepcost: dirty,
    }
}

export!(fn mallinfo2 | __libc_mallinfo2() -> Mallinfo<usize> {
    info()
});

export!(fn mallinfo | __libc_mallinfo() -> Mallinfo<c_int> {
    let info = info();
    let clamp = |value: usize| c_int::try_from(value).unwrap_or(c_int::MAX);
    Mallinfo {
        arena: clamp(info.arena),
        ordblks: clamp(info.ordblks),
        smblks: clamp(info.smblks),
        hblks: clamp(info.hblks),
        hblkhd: clamp(info.hblkhd),
        usmblks: clamp(info.usmblks),
        fsmblks: clamp(info.fsmblks),
        uordblks: clamp(info.uordblks),
        fordblks: clamp(info.fordblks),
        keepcost: clamp(info.keepcost),
    }
});
