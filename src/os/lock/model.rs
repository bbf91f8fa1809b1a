//! The lock's protocol under loom: every interleaving, and the weak memory orders too.

use super::{AWAITED, FREE, Found, Futex};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use loom::cell::UnsafeCell;
use loom::sync::{Arc, Condvar, Mutex, atomic::AtomicU32};
use std::vec::Vec;

/// A futex word with the kernel's wait queue, guarding a counter.
#[derive(Default)]
struct Model {
    word: AtomicU32,
    queue: Mutex<()>,
    sleepers: Condvar,
    counter: UnsafeCell<u32>,
}

impl Futex for Model {
    const SPINS: u32 = 0;

    fn held(&self) -> u32 {
        4
    }

    /// loom would let a plain load stay stale for ever, and so a waiter loop for ever.
    fn peek(&self) -> u32 {
        self.word.fetch_add(0, Relaxed)
    }

    fn replace(&self, old: u32, new: u32) -> bool {
        self.word.compare_exchange(old, new, Acquire, Relaxed).is_ok()
    }

    fn clear(&self) -> u32 {
        self.word.swap(FREE, Release)
    }

    fn wait(&self, value: u32) {
        let queue = self.queue.lock().unwrap();
        if self.peek() == value {
            drop(self.sleepers.wait(queue));
        }
    }

    fn wake_one(&self) {
        let _queue = self.queue.lock().unwrap();
        self.sleepers.notify_one();
    }
}

impl Model {
    fn increment(&self) -> (u32, Found) {
        let found = self.try_acquire(0).unwrap_or_else(|| self.acquire_contended());
        // SAFETY: loom fails the test if the lock lets two threads in.
        let count = self.counter.with_mut(|counter| unsafe {
            *counter += 1;
            *counter
        });
        self.release();
        (count, found)
    }
}

fn three_threads_take_turns(word: u32, first_finds: Found) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let model = Arc::new(Model { word: AtomicU32::new(word), ..Model::default() });
        let others: Vec<_> = [model.clone(), model.clone()]
            .map(|model| loom::thread::spawn(move || model.increment()))
            .into();
        let mut turns = std::vec![model.increment()];
        turns.extend(others.into_iter().map(|thread| thread.join().unwrap()));
        turns.sort_by_key(|&(count, _)| count);
        assert_eq!(turns, [(1, first_finds), (2, Found::Free), (3, Found::Free)]);
    });
}

#[test]
fn three_threads_exclude_each_other_and_none_sleeps_for_ever() {
    three_threads_take_turns(FREE, Found::Free);
}

#[test]
fn only_the_first_thread_recovers_a_lock_from_an_earlier_epoch() {
    three_threads_take_turns(2 | AWAITED, Found::Orphaned);
}
