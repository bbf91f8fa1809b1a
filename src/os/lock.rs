//! A futex lock that `fork` does not take.
//!
//! A held lock's word carries its holder's epoch. In a forked child, a word from an earlier epoch
//! belongs to a thread that is gone: the next thread takes the lock over, and repairs the value.
//! The child sees that thread's writes up to some instruction, and none after it.

use super::{epoch, syscall::syscall};
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const FREE: u32 = 0;
/// The lowest bit of a held word: a thread may be asleep on it.
const AWAITED: u32 = 1;

/// How a lock was found.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Found {
    Free,
    Orphaned,
}

/// The lock's protocol, over any futex word, so that loom can check this very code.
trait Futex {
    /// How often to look before sleeping. Critical sections are shorter than a system call.
    const SPINS: u32;
    /// What this process's threads write to hold the lock.
    fn held(&self) -> u32;
    fn peek(&self) -> u32;
    fn replace(&self, old: u32, new: u32) -> bool;
    /// Makes the word `FREE`, and returns what it was.
    fn clear(&self) -> u32;
    /// Sleeps if the word has this value. May return early.
    fn wait(&self, value: u32);
    fn wake_one(&self);

    #[inline]
    fn try_acquire(&self, awaited: u32) -> Option<Found> {
        let (word, held) = (self.peek(), self.held());
        let found = if word == FREE { Found::Free } else { Found::Orphaned };
        (word & !AWAITED != held && self.replace(word, held | awaited)).then_some(found)
    }

    #[cold]
    fn acquire_contended(&self) -> Found {
        for _ in 0..Self::SPINS {
            if let Some(found) = self.try_acquire(0) {
                return found;
            }
            core::hint::spin_loop();
        }
        loop {
            if let Some(found) = self.try_acquire(AWAITED) {
                return found;
            }
            let held = self.held();
            self.replace(held, held | AWAITED);
            self.wait(held | AWAITED);
        }
    }

    #[inline]
    fn release(&self) {
        if self.clear() & AWAITED != 0 {
            self.wake_one();
        }
    }
}

impl Futex for AtomicU32 {
    const SPINS: u32 = 200;

    #[inline]
    fn held(&self) -> u32 {
        epoch::current() << 1
    }

    #[inline]
    fn peek(&self) -> u32 {
        self.load(Relaxed)
    }

    #[inline]
    fn replace(&self, old: u32, new: u32) -> bool {
        self.compare_exchange(old, new, Acquire, Relaxed).is_ok()
    }

    #[inline]
    fn clear(&self) -> u32 {
        self.swap(FREE, Release)
    }

    fn wait(&self, value: u32) {
        futex(self, libc::FUTEX_WAIT, value);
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

/// A value that can be made sound again after its holder vanished halfway through a change.
pub trait Recover {
    fn recover(&mut self);
}

impl Recover for () {
    fn recover(&mut self) {}
}

impl<T> Recover for Option<T> {
    fn recover(&mut self) {
        start_afresh(self, None);
    }
}

/// The plainest recovery. The old value is not dropped, since it may be torn.
pub fn start_afresh<T>(value: &mut T, fresh: T) {
    core::mem::forget(core::mem::replace(value, fresh));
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
    pub fn lock(&self) -> Guard<'_, T>
    where
        T: Recover,
    {
        self.lock_or_recover(T::recover)
    }

    /// For a value whose recovery needs more than itself.
    #[inline]
    pub fn lock_or_recover(&self, recover: impl FnOnce(&mut T)) -> Guard<'_, T> {
        let found = self.word.try_acquire(0).unwrap_or_else(|| self.word.acquire_contended());
        self.guard(found, true, recover)
    }

    /// The lock, unless a thread has it, this one included.
    #[inline]
    pub fn try_lock(&self, recover: impl FnOnce(&mut T)) -> Option<Guard<'_, T>> {
        Some(self.guard(self.word.try_acquire(0)?, false, recover))
    }

    #[inline]
    fn guard(&self, found: Found, waits: bool, recover: impl FnOnce(&mut T)) -> Guard<'_, T> {
        let mut guard = Guard { lock: self, _witness: witness::Witness::new(waits) };
        if found == Found::Orphaned {
            recover(&mut guard);
        }
        guard
    }

    /// Leaves the lock as a `fork` would, had another thread held it.
    #[cfg(test)]
    pub fn orphan(&self) {
        self.word.store(u32::MAX, Relaxed);
    }
}

pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    _witness: witness::Witness,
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
        // SAFETY: this thread holds the lock.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.lock.word.release();
    }
}

#[cfg(not(test))]
mod witness {
    pub struct Witness;

    impl Witness {
        #[inline]
        pub fn new(_: bool) -> Self {
            Self
        }
    }
}

/// Counts the locks that this thread holds and that others would wait for.
#[cfg(test)]
pub mod witness {
    std::thread_local!(pub static HELD: core::cell::Cell<u32> = const { core::cell::Cell::new(0) });

    pub struct Witness(u32);

    impl Witness {
        pub fn new(waits: bool) -> Self {
            HELD.set(HELD.get() + u32::from(waits));
            Self(waits.into())
        }
    }

    impl Drop for Witness {
        fn drop(&mut self) {
            HELD.set(HELD.get() - self.0);
        }
    }
}

#[cfg(test)]
mod model;
