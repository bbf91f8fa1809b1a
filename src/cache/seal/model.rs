//! The seal under loom: an owner that pops and pushes, and may lose the CPU before any access.

use super::{Column, SEAL};
use core::cell::Cell;
use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};
use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, AtomicUsize, fence};
use std::{vec, vec::Vec};

struct Shared {
    top: AtomicUsize,
    words: [AtomicUsize; 5],
    /// The visitor has read the owner's clock once, and then seen it stand still.
    watched: AtomicBool,
    has_paused: AtomicBool,
}

/// One thread's way to the stack. The owner's counts down the accesses to its pause.
struct View(Arc<Shared>, Cell<Option<usize>>, Cell<usize>);

impl View {
    fn access(&self) -> &Shared {
        if self.1.replace(self.1.get().and_then(|left| left.checked_sub(1))) == Some(0) {
            let was_watched = self.0.watched.load(Relaxed);
            fence(SeqCst);
            self.0.has_paused.store(was_watched, Release);
        }
        &self.0
    }
}

impl Column for View {
    const STEP: usize = 1;

    fn top(&self, order: Ordering) -> usize {
        self.access().top.load(order)
    }

    fn set_top(&self, top: usize, order: Ordering) {
        self.access().top.store(top, order);
    }

    fn bottom(&self) -> usize {
        1
    }

    fn newest(&self) -> &Cell<usize> {
        &self.2
    }

    unsafe fn load(&self, at: usize) -> usize {
        self.access().words[at].load(Relaxed)
    }

    /// A swap, because loom does not order a plain store against another thread's `fetch_or`.
    unsafe fn store(&self, at: usize, word: usize) {
        self.access().words[at].swap(word, Relaxed);
    }

    unsafe fn set_bits(&self, at: usize, bits: usize) {
        self.access().words[at].fetch_or(bits, Relaxed);
    }
}

/// `-` pops, and `+` pushes a new block.
fn run_owner(view: &View, calls: &str) -> Vec<usize> {
    let call = |(index, call)| match call {
        '-' => view.pop_word(),
        // SAFETY: the scripts push at most two blocks.
        _ => unsafe {
            view.push_word(view.top(Relaxed), 10 + index, || ());
            None
        },
    };
    let popped = calls.chars().enumerate().filter_map(call).collect();
    view.access();
    popped
}

fn visit(view: &View) -> Vec<usize> {
    view.seal();
    fence(SeqCst);
    view.0.watched.store(true, Relaxed);
    // SAFETY: `has_paused` stands for the evidence of the clock.
    let cut = view.0.has_paused.load(Acquire).then(|| unsafe { view.cut() }).flatten();
    let Some((newest, others)) = cut else { return Vec::new() };
    others.map(|at| view.0.words[at].load(Relaxed) & !SEAL).chain([newest]).collect()
}

#[test]
fn every_block_ends_up_in_exactly_one_place() {
    static ROBBERIES: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    for calls in ["--", "-+-", "+--", "--+", "-++-"] {
        for pause in 0..=4 * calls.len() {
            let mut builder = loom::model::Builder::new();
            builder.preemption_bound = Some(3);
            builder.check(move || {
                let shared = Arc::new(Shared {
                    top: AtomicUsize::new(3),
                    words: [0, 1, 2, 0, 0].map(AtomicUsize::new),
                    watched: AtomicBool::new(false),
                    has_paused: AtomicBool::new(false),
                });
                let view = |pause: Option<usize>| View(shared.clone(), pause.into(), 2.into());
                let (owner, visitor) = (view(Some(pause)), view(None));
                let visitor = loom::thread::spawn(move || visit(&visitor));
                let mut all = run_owner(&owner, calls);
                let taken = visitor.join().unwrap();
                ROBBERIES.fetch_add(taken.len(), Relaxed);
                owner.reopen();
                all.extend(taken.into_iter().chain(core::iter::from_fn(|| owner.pop_word())));
                all.sort();
                let mut expected = vec![1, 2];
                expected.extend(calls.match_indices('+').map(|(index, _)| 10 + index));
                assert_eq!(all, expected, "{calls}, pausing at {pause}");
            });
        }
    }
    assert!(ROBBERIES.load(Relaxed) > 0);
}
