//! The lock's protocol under loom: every interleaving, and the weak memory orders too.

use super::{AWAITED, FREE, Futex, HELD};
use core::sync::atomic::Ordering::{self, Acquire, Relaxed};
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
    const SPINS: u32 = 1;

    fn peek(&self) -> u32 {
        self.word.load(Relaxed)
    }

    fn try_acquire(&self) -> bool {
        self.word.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok()
    }

    fn exchange(&self, value: u32, order: Ordering) -> u32 {
        self.word.swap(value, order)
    }

    fn wait(&self) {
        let queue = self.queue.lock().unwrap();
        // The kernel compares the newest value, which in loom takes a read-modify-write.
        if self.word.fetch_add(0, Relaxed) == AWAITED {
            drop(self.sleepers.wait(queue));
        }
    }

    fn wake_one(&self) {
        let _queue = self.queue.lock().unwrap();
        self.sleepers.notify_one();
    }
}

impl Model {
    fn increment(&self) -> u32 {
        if !self.try_acquire() {
            self.acquire_contended();
        }
        // SAFETY: loom fails the test if the lock lets two threads in.
        let count = self.counter.with_mut(|counter| unsafe {
            *counter += 1;
            *counter
        });
        self.release();
        count
    }
}

#[test]
fn three_threads_exclude_each_other_and_none_sleeps_for_ever() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(|| {
        let model = Arc::new(Model::default());
        let others: Vec<_> = [model.clone(), model.clone()]
            .map(|model| loom::thread::spawn(move || model.increment()))
            .into();
        let mut counts = std::vec![model.increment()];
        counts.extend(others.into_iter().map(|thread| thread.join().unwrap()));
        counts.sort();
        assert_eq!(counts, [1, 2, 3]);
    });
}
