//! A futex lock that a forking thread can hold and still use.

use super::{syscall::syscall, tls};
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

const FREE: u32 = 0;
const HELD: u32 = 1;
/// Held, and a thread may be asleep on the word.
const AWAITED: u32 = 2;

/// The lock's protocol, over any futex word, so that loom can check this very code.
trait Futex {
    /// How often to look before sleeping. Critical sections are shorter than a system call.
    const SPINS: u32;
    fn peek(&self) -> u32;
    fn try_acquire(&self) -> bool;
    fn exchange(&self, value: u32, order: Ordering) -> u32;
    /// Sleeps if the word is `AWAITED`. May return early.
    fn wait(&self);
    fn wake_one(&self);

    fn acquire_contended(&self) {
        for _ in 0..Self::SPINS {
            if self.peek() == FREE && self.try_acquire() {
                return;
            }
            core::hint::spin_loop();
        }
        while self.exchange(AWAITED, Acquire) != FREE {
            self.wait();
        }
    }

    #[inline]
    fn release(&self) {
        if self.exchange(FREE, Release) == AWAITED {
            self.wake_one();
        }
    }
}

impl Futex for AtomicU32 {
    const SPINS: u32 = 200;

    fn peek(&self) -> u32 {
        self.load(Relaxed)
    }

    #[inline]
    fn try_acquire(&self) -> bool {
        self.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok()
    }

    #[inline]
    fn exchange(&self, value: u32, order: Ordering) -> u32 {
        self.swap(value, order)
    }

    fn wait(&self) {
        futex(self, libc::FUTEX_WAIT, AWAITED);
    }

    fn wake_one(&self) {
        futex(self, libc::FUTEX_WAKE, 1);
    }
}

#[cold]
fn futex(word: &AtomicU32, operation: i32, value: u32) {
    let operation = (operation | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the word is alive. EINTR and EAGAIN only send the waiter round its loop again.
    let _ =
        unsafe { syscall(libc::SYS_futex, [word.as_ptr() as usize, operation, value as usize]) };
}

/// The thread that holds every lock across `fork`, or 0. Only that thread can find itself here.
static FORKING: AtomicUsize = AtomicUsize::new(0);

/// While set, this thread passes through held locks, so other fork handlers can allocate.
///
/// # Safety
/// While set, every lock that this thread finds held must be one that it [holds](Hold::hold).
pub unsafe fn set_forking(forking: bool) {
    FORKING.store(if forking { tls::address() } else { 0 }, Relaxed);
}

/// Aligned so that no two locks share a cache line.
#[repr(C, align(64))]
pub struct Lock<T> {
    word: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { word: AtomicU32::new(FREE), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        let acquired = self.word.try_acquire() || acquire_unless_forking(&self.word);
        Guard { lock: self, acquired }
    }
}

#[cold]
fn acquire_unless_forking(word: &AtomicU32) -> bool {
    let forking = FORKING.load(Relaxed) == tls::address();
    if !forking {
        word.acquire_contended();
    }
    !forking
}

/// A lock of any type, as the fork handlers see it.
pub trait Hold {
    fn hold(&self);

    /// # Safety
    /// This thread, or the one that it was forked from, called `hold`.
    unsafe fn let_go(&self);
}

impl<T> Hold for Lock<T> {
    fn hold(&self) {
        core::mem::forget(self.lock());
    }

    unsafe fn let_go(&self) {
        self.word.release();
    }
}

pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    acquired: bool,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this thread holds the lock.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this thread holds the lock, and no code takes a lock that it already has.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.acquired {
            self.lock.word.release();
        }
    }
}

#[cfg(test)]
mod model;
