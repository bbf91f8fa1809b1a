//! Heaps over the fake kernel, against a model, with threads that take turns and locks that a
//! `fork` has left held.

use super::front::with_front;
use super::*;
use crate::cache::{Caches, Modes, Thread};
use crate::os::clock::ThreadClock;
use crate::pages::{fake::Fake, purge::Effort};
use crate::slabs::ring::Ring;
use core::time::Duration;
use fastrand::Rng;
use std::{boxed::Box, collections::BTreeSet, vec::Vec};

struct World {
    caches: Box<Caches<Fake>>,
    keepers: Box<Keepers>,
    threads: Vec<&'static Cache>,
}

impl World {
    fn new() -> Self {
        let caches = Fake::default().boxed(Caches::new);
        let thread = |key| Thread { key, clock: ThreadClock(key as i32) };
        let attach = |key| caches.attach(thread(key), Modes::default()).unwrap();
        let threads = (1..4).map(attach).collect();
        Self { caches, keepers: Box::new(Keepers::new()), threads }
    }

    fn heaps(&self) -> Heaps<'_, Fake> {
        Heaps { keepers: &self.keepers, shared: &self.caches.heap }
    }

    fn take(&self, heap: &PrivateHeap, thread: usize, bin: Bin) -> Address {
        let cache = self.threads[thread];
        // SAFETY: this thread plays the cache's owner.
        let cached = unsafe { with_front(heap, cache, |front| front.pop(bin)) };
        cached.unwrap_or_else(|| self.heaps().take(heap, cache, thread, bin).unwrap().address())
    }

    fn give(&self, heap: &PrivateHeap, thread: usize, (block, bin): (Address, Bin)) {
        let cache = self.threads[thread];
        // SAFETY: the same, and the block came from `take`.
        unsafe {
            if with_front(heap, cache, |front| front.push(bin, block, || ())).is_none() {
                self.heaps().give(Some(cache), FreeBlock::new(bin, block));
            }
        }
    }

    /// Twice, with a pause in which the other threads are seen to sleep.
    fn tidy(&self) {
        for _ in 0..2 {
            let mut tour = self.caches.start_tour(Duration::ZERO);
            (0..3).for_each(|id| {
                self.heaps().take_back(id, &self.caches, self.threads[0], &mut tour)
            });
            self.caches.heap.pages.host.pass(Duration::from_millis(1));
        }
        let (mut sweep, mut purged) = (Sweep::START, Size::ZERO);
        self.heaps().purge_gaps(&mut sweep, Duration::ZERO, &Effort::UNLIMITED, &mut purged);
    }

    fn cached(&self) -> usize {
        let mut cached = 0;
        self.heaps().census(|_, census| cached += census.cached);
        cached
    }
}

#[test]
fn no_block_is_lost_or_handed_out_twice() {
    let (world, mut random) = (World::new(), Rng::with_seed(1));
    let heaps: Vec<_> = (0..30).map(|_| PrivateHeap::new(0)).collect();
    let (mut live, mut all) = (std::vec![Vec::new(); heaps.len()], BTreeSet::new());
    let bins = [Bin::tiny(8), Bin::tiny(200), Bin::tiny(1000), Bin::mid(3000), Bin::mid(100_000)];
    for _ in 0..3000 {
        let (index, thread) = (random.usize(..heaps.len()), random.usize(..3));
        let (heap, live) = (&heaps[index], &mut live[index]);
        match random.u8(..100) {
            0..45 => {
                let bin = bins[random.usize(..bins.len())];
                for _ in 0..random.usize(..200).min(300_000 / bin.shape().size as usize) {
                    let block = world.take(heap, thread, bin);
                    assert!(all.insert(block));
                    live.push((block, bin));
                }
            }
            45..90 => {
                for _ in 0..random.usize(..=live.len()) {
                    let block = live.swap_remove(random.usize(..live.len()));
                    all.remove(&block.0);
                    world.give(heap, thread, block);
                }
            }
            90..94 => {
                live.drain(..).for_each(|block| _ = all.remove(&block.0));
                world.heaps().clear(heap);
            }
            // The vanished thread had taken a slab from one ring, and not put it in the next.
            94..98 => {
                heap.rings().for_each(|ring| ring.set(Ring::EMPTY));
                world.keepers.keepers[heap.keeper()].orphan();
            }
            _ => {
                world.tidy();
                assert_eq!(world.cached(), 0);
            }
        }
        assert_eq!(world.heaps().used(heap), live.iter().map(|it| it.1.shape().bytes(1)).sum());
    }
    heaps.iter().for_each(|heap| world.heaps().clear(heap));
    world.tidy();
    let pages = &world.caches.heap.pages;
    assert_eq!((pages.issued(), pages.totals()[0].in_use), (Size::ZERO, Size::ZERO));
}

#[test]
fn a_front_stays_while_its_user_is_stopped_in_it() {
    let (world, heap, bin) = (World::new(), PrivateHeap::new(0), Bin::tiny(8));
    let blocks = [(); 3].map(|()| (world.take(&heap, 1, bin), bin));
    blocks.into_iter().for_each(|block| world.give(&heap, 1, block));
    let stop = |front: &Front| {
        world.tidy();
        front.pop(bin)
    };
    // SAFETY: this thread plays the cache's owner.
    assert_eq!(unsafe { with_front(&heap, world.threads[1], stop) }, Some(blocks[2].0));
    assert!(world.cached() > 0);
    world.heaps().let_go(world.threads[1]);
    assert_eq!((world.cached(), world.heaps().used(&heap)), (0, bin.shape().bytes(1)));
}

#[test]
fn a_slab_that_empties_slowly_is_purged() {
    let (world, heap, bin) = (World::new(), PrivateHeap::new(0), Bin::tiny(1000));
    let blocks: Vec<_> = (0..bin.shape().slots).map(|_| world.take(&heap, 0, bin)).collect();
    let free_and_wait = |blocks: &[Address]| {
        let (pages, mut sweep, mut purged) = (world.heaps().pages(), Sweep::START, Size::ZERO);
        // SAFETY: the blocks came from `take`.
        blocks.iter().for_each(|&it| world.heaps().give(None, unsafe { FreeBlock::new(bin, it) }));
        pages.host.pass(Duration::from_secs(2));
        pages.look_at_clock();
        world.heaps().purge_gaps(
            &mut sweep,
            Duration::from_secs(1),
            &Effort::UNLIMITED,
            &mut purged,
        );
        purged
    };
    assert_eq!(free_and_wait(&blocks[1..2]), Size::ZERO);
    assert!(free_and_wait(&blocks[2..]) >= Size::kib(48));
}
