//! Time. The clocks are read through the vDSO, and not through libc, where another preload may
//! wrap them and allocate.

use super::{elf::Elf, syscall::syscall};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;
use libc::{Elf64_Ehdr, clockid_t, timespec};
use once_cell::race::OnceNonZeroUsize;

/// A reading of the coarse clock, in milliseconds. It wraps after 49 days, so that something
/// untouched for that long seems new for a moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment(pub u32);

impl Moment {
    /// Another thread's reading may be a little later than ours, which counts as no time.
    pub fn since(self, earlier: Self) -> Duration {
        const SKEW: u32 = 60_000;
        let millis = self.0.wrapping_sub(earlier.0);
        Duration::from_millis(if millis > u32::MAX - SKEW { 0 } else { millis.into() })
    }

    pub fn less(self, time: Duration) -> Self {
        Self(self.0.wrapping_sub(time.as_millis() as u32))
    }
}

/// A moment that threads share, as a hint.
pub struct Stamp(AtomicU32);

impl Stamp {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    #[inline]
    pub fn get(&self) -> Moment {
        Moment(self.0.load(Relaxed))
    }

    /// Writes only a change, so that the line mostly stays shared.
    #[inline]
    pub fn set(&self, moment: Moment) {
        if self.get() != moment {
            self.0.store(moment.0, Relaxed);
        }
    }
}

/// The clock that runs while one thread is on a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ThreadClock(pub clockid_t);

impl ThreadClock {
    /// Makes no system call: the C library knows the thread's id.
    pub fn current() -> Self {
        let mut clock = 0;
        // SAFETY: `clock` is writable. Before the library has set the thread up it stays 0, which
        // is the wall clock: the thread then never seems to pause.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        Self(clock)
    }

    /// The kernel's id of the thread, which it keeps inverted above three bits of flags.
    pub fn thread_id(self) -> u32 {
        !(self.0 >> 3) as u32
    }
}

type Getter = unsafe extern "C" fn(clockid_t, *mut timespec) -> i32;

unsafe extern "C" fn ask_the_kernel(clock: clockid_t, time: *mut timespec) -> i32 {
    // SAFETY: the caller passes a writable `timespec`.
    let result = unsafe { syscall(libc::SYS_clock_gettime, [clock as usize, time as usize]) };
    result.map_or_else(|errno| -errno, |_| 0)
}

#[cold]
fn find_in_vdso() -> Option<usize> {
    // SAFETY: the kernel maps the vDSO's whole file, which ends with its section headers, and its
    // symbols are offsets into it.
    let (base, elf) = unsafe {
        let base = libc::getauxval(libc::AT_SYSINFO_EHDR) as usize;
        let header = (base as *const Elf64_Ehdr).as_ref()?;
        let len = header.e_shoff as usize + header.e_shnum as usize * header.e_shentsize as usize;
        (base, Elf::parse(core::slice::from_raw_parts(base as *const u8, len))?)
    };
    let mut found = None;
    elf.for_each_function(|function, name| {
        if matches!(name.read(), b"__vdso_clock_gettime" | b"__kernel_clock_gettime") {
            found = Some(base + function.start);
        }
    });
    found
}

/// The error is an errno value.
#[inline]
pub fn read(clock: clockid_t) -> Result<Duration, i32> {
    static GETTER: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let find = || find_in_vdso().unwrap_or(ask_the_kernel as Getter as usize).try_into();
    let getter = GETTER.get_or_try_init(find).map_err(|_| libc::ENOSYS)?;
    let mut time = timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both functions have that signature, and `time` is writable.
    match unsafe { core::mem::transmute::<usize, Getter>(getter.get())(clock, &mut time) } {
        0 => Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32)),
        negated => Err(-negated),
    }
}

/// If the call is refused, time stands still.
#[inline]
pub fn fine() -> Duration {
    read(libc::CLOCK_MONOTONIC).unwrap_or_default()
}

#[inline]
pub fn coarse() -> Moment {
    Moment(read(libc::CLOCK_MONOTONIC_COARSE).unwrap_or_default().as_millis() as u32)
}

/// Sleeps, on a futex because sandboxes allow that. A signal cuts it short.
pub fn nap(time: Duration) {
    let timeout = timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
    let (word, wait) = (0u32, (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize);
    let arguments = [&raw const word as usize, wait, 0, &raw const timeout as usize];
    // SAFETY: the kernel only reads the word and the timeout.
    let _ = unsafe { syscall(libc::SYS_futex, arguments) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vdso_is_found_and_agrees_with_the_kernel() {
        assert!(find_in_vdso().is_some());
        let mut time = timespec { tv_sec: 0, tv_nsec: 0 };
        let before = fine();
        // SAFETY: `time` is writable.
        assert_eq!(unsafe { ask_the_kernel(libc::CLOCK_MONOTONIC, &mut time) }, 0);
        let kernel = Duration::new(time.tv_sec as u64, time.tv_nsec as u32);
        assert!((before..=fine()).contains(&kernel));
    }

    #[test]
    fn a_thread_clock_names_its_thread() {
        // SAFETY: takes no arguments.
        let id = unsafe { syscall(libc::SYS_gettid, []) };
        assert_eq!(Ok(ThreadClock::current().thread_id() as usize), id);
    }

    #[test]
    fn moments_survive_the_wrap_and_a_reading_from_the_future() {
        assert_eq!(Moment(5).since(Moment(u32::MAX - 4)), Duration::from_millis(10));
        assert_eq!(Moment(5).since(Moment(9)), Duration::ZERO);
    }
}
