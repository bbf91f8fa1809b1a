//! A growable array in the pool.

use super::pool::{self, POOL, chunk_size};
use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};

/// Like `Vec`, but growth can fail. An empty one is all zeros, so statics that hold it stay in `.bss`.
pub struct Array<T: Copy> {
    start: Option<NonNull<T>>,
    len: u32,
    capacity: u32,
}

// SAFETY: the array owns its elements.
unsafe impl<T: Copy + Send> Send for Array<T> {}

impl<T: Copy> Array<T> {
    pub const fn new() -> Self {
        Self { start: None, len: 0, capacity: 0 }
    }

    pub fn filled(len: usize, value: T) -> Option<Self> {
        let mut array = Self::new();
        array.reserve(len)?;
        (0..len).try_for_each(|_| array.extend(&[value])).map(|()| array)
    }

    fn start(&self) -> *mut T {
        self.start.unwrap_or(NonNull::dangling()).as_ptr()
    }

    /// Makes room for `more` elements.
    pub fn reserve(&mut self, more: usize) -> Option<()> {
        if !self.has_room(more) {
            let needed = self.len() + more;
            let bytes = chunk_size(needed * size_of::<T>());
            let capacity = u32::try_from(bytes / size_of::<T>()).ok()?;
            let start = POOL.take(bytes)?.cast();
            // SAFETY: the new chunk is separate and has room for `needed` elements.
            unsafe { ptr::copy_nonoverlapping(self.start(), start.as_ptr(), self.len()) };
            *self = Self { start: Some(start), len: self.len, capacity };
        }
        Some(())
    }

    pub fn extend(&mut self, more: &[T]) -> Option<()> {
        self.reserve(more.len())?;
        // SAFETY: there is room after the last element, which `more` cannot overlap.
        unsafe {
            ptr::copy_nonoverlapping(more.as_ptr(), self.start().add(self.len()), more.len())
        };
        self.len += more.len() as u32;
        Some(())
    }

    /// Inserts `value` at `index`, for which there must be room.
    pub fn insert(&mut self, index: usize, value: T) {
        assert!(self.has_room(1));
        self.extend(&[value]);
        self[index..].rotate_right(1);
    }

    pub fn remove(&mut self, index: usize) -> T {
        self[index..].rotate_left(1);
        let value = self[self.len() - 1];
        self.len -= 1;
        value
    }

    pub fn has_room(&self, more: usize) -> bool {
        self.len() + more <= self.capacity as usize
    }

    /// Takes a lock at a moment when the array that it guards has room for `more`. Growing may call
    /// the kernel, so it is done with the lock released.
    pub fn lock_with_room<G>(
        lock: impl Fn() -> G,
        array: impl Fn(&mut G) -> &mut Self,
        more: usize,
    ) -> Option<G> {
        loop {
            let (mut bigger, mut guard) = (Self::new(), lock());
            if array(&mut guard).has_room(more) {
                return Some(guard);
            }
            let needed = array(&mut guard).len() + more;
            drop(guard);
            bigger.reserve(needed)?;
            let mut guard = lock();
            if array(&mut guard).capacity < bigger.capacity {
                bigger.extend(array(&mut guard));
                core::mem::swap(array(&mut guard), &mut bigger);
            }
            drop(guard);
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len as u32);
    }
}

impl<T: Copy> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` elements are initialised.
        unsafe { core::slice::from_raw_parts(self.start(), self.len as usize) }
    }
}

impl<T: Copy> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { core::slice::from_raw_parts_mut(self.start(), self.len as usize) }
    }
}

impl<T: Copy> Drop for Array<T> {
    fn drop(&mut self) {
        if let Some(start) = self.start {
            // SAFETY: the elements fill more than half of the chunk, so this names its size.
            unsafe { pool::give(start.cast(), self.capacity as usize * size_of::<T>()) };
        }
    }
}
