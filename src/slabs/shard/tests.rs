use super::*;
use crate::pages::fake::{self, DENSE, FakeOs};
use std::{boxed::Box, collections::BTreeSet, vec, vec::Vec};

/// Two shards over one page heap, and the blocks that are out of them.
struct World {
    pages: Lock<PageHeap<FakeOs>>,
    shards: [Box<Shard>; 2],
    bin: Bin,
    out: Vec<usize>,
}

impl World {
    fn new(bin: Bin) -> Self {
        let pages = Lock::new(fake::heap(FakeOs::default(), || DENSE));
        Self { pages, shards: [0, 1].map(|_| Box::new(Shard::new())), bin, out: Vec::new() }
    }

    fn take(&mut self, index: usize, count: usize) -> Vec<usize> {
        let (shard, mut blocks) = (&mut self.shards[index], vec![0; count]);
        let taken = match shard.take(self.bin, &mut blocks) {
            0 => shard.take_new(index, self.bin, &mut blocks, &self.pages),
            taken => taken,
        };
        assert!(taken > 0);
        blocks.truncate(taken);
        self.out.extend(&blocks);
        blocks
    }

    fn give(&mut self, mut blocks: Vec<usize>) {
        for (index, shard) in self.shards.iter_mut().enumerate() {
            // SAFETY: the blocks came from `take`.
            let others = unsafe { shard.give(index, self.bin, &mut blocks, &self.pages) };
            blocks.truncate(others);
        }
        assert_eq!(blocks, []);
    }

    /// Every slot of every slab is in exactly one place: the bitmap, a depot, or out.
    fn verify(&self) {
        let (shape, slabs) = (self.bin.shape(), self.pages.lock().verify());
        let shelves = [0, 1].map(|index| &self.shards[index].shelves[self.bin.index()]);
        let issued: Vec<_> =
            shelves.iter().flat_map(|shelf| shelf.depot.iter()).chain(&self.out).copied().collect();
        let mut unaccounted: BTreeSet<_> = issued.iter().copied().collect();
        assert_eq!(unaccounted.len(), issued.len(), "a block was issued twice");
        let mut totals = [(0, 0); 2];
        for slab in slabs.into_iter().map(Slab) {
            let blocks = (0..shape.slots as usize)
                .map(|slot| slab.0.start() + shape.first as usize + slot * shape.size as usize);
            let unused = blocks.filter(|block| {
                assert_ne!(slab.is_unused(*block), unaccounted.remove(block));
                slab.is_unused(*block)
            });
            let unused = unused.count();
            assert!(unused == slab.unused() && unused < shape.slots as usize);
            assert_eq!(shelves[slab.shard()].ring.iter().any(|listed| listed == slab), unused > 0);
            totals[slab.shard()].0 += shape.slots as usize;
            totals[slab.shard()].1 += unused;
        }
        assert!(unaccounted.is_empty());
        assert_eq!(shelves.map(|shelf| (shelf.slots, shelf.unused)), totals);
    }
}

#[test]
fn random_batches_keep_every_slot_accounted_for() {
    for (seed, bin) in Bin::all().enumerate().step_by(4) {
        let (mut random, mut world) = (fastrand::Rng::with_seed(seed as u64), World::new(bin));
        for _ in 0..60 {
            let (index, count) = (random.usize(..2), random.usize(1..=bin.shape().slots as usize));
            if random.bool() {
                random.shuffle(&mut world.out);
            }
            if random.bool() {
                world.take(index, count);
            } else {
                let blocks = world.out.split_off(world.out.len().saturating_sub(count));
                if !(random.bool() && world.shards[index].deposit(bin, &blocks)) {
                    world.give(blocks);
                }
            }
            world.verify();
        }
        let mut rest = core::mem::take(&mut world.out);
        for shard in &mut world.shards {
            rest.extend(shard.shut_next_depot().iter().flat_map(|(_, blocks)| blocks.iter()));
            assert_eq!(shard.depot_bytes, 0);
        }
        world.give(rest);
        assert_eq!(world.pages.lock().verify(), []);
    }
}

#[test]
fn a_refill_is_used_in_address_order_whatever_the_order_of_the_frees() {
    let mut world = World::new(Bin::tiny(40));
    let mut blocks = world.take(0, 1000);
    fastrand::Rng::with_seed(1).shuffle(&mut blocks);
    world.give(blocks.split_off(500));
    assert!(world.take(0, 700).is_sorted_by(|later, sooner| later > sooner));
}

#[test]
fn gaps_cover_all_of_a_slab_but_the_blocks_in_use_and_their_headers() {
    let mut world = World::new(Bin::tiny(1000));
    let mut blocks = world.take(0, 63);
    let survivor = blocks.remove(30);
    world.give(blocks);
    // SAFETY: the survivor keeps the slab alive.
    let slab = unsafe { Slab::containing(survivor) };
    let (start, end) = (slab.0.start(), slab.0.offset(1).start());
    assert_eq!(slab.gaps().collect::<Vec<_>>(), [start..survivor - 1, survivor + 1024..end]);
}
