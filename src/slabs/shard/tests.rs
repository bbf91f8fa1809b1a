use super::*;
use crate::pages::fake::{Fake, RESIDENT};
use crate::pages::purge::Effort;
use crate::slabs::{Heap, block::Batch};
use core::time::Duration;
use std::{boxed::Box, collections::BTreeSet, vec, vec::Vec};

impl Heap<Fake> {
    /// Checks that every slot of every slab is in exactly one place: the bitmap, a depot, or `out`.
    pub fn verify(&self, out: impl Iterator<Item = Address>) {
        let shards = || self.pages.ledger.open_shards().map(|id| self.shard(id));
        let mut issued: Vec<_> = out.collect();
        shards().for_each(|mut shard| {
            Bin::all().for_each(|bin| issued.extend(shard.depot(bin).iter()))
        });
        let mut unaccounted: BTreeSet<_> = issued.iter().copied().collect();
        assert_eq!(unaccounted.len(), issued.len(), "a block was issued twice");
        let slabs: Vec<_> = self.pages.verify().into_iter().map(Slab).collect();
        for shard in shards() {
            let mut bytes = Size::ZERO;
            for bin in Bin::all() {
                let (shelf, shape) = (&shard.held.shelves[bin.index()], bin.shape());
                let mut listed: BTreeSet<_> =
                    shelf.rings.iter().flat_map(|it| it.iter()).map(|it| it.0.start()).collect();
                let (mut slots, mut unused) = (0, 0);
                for slab in
                    slabs.iter().filter(|it| it.shard() == Some(shard.id) && it.bin() == bin)
                {
                    let blocks = (0..shape.slots as usize)
                        .map(|slot| slab.0.first_block() + shape.bytes(slot));
                    let free = blocks.filter(|&block| {
                        if !slab.is_unused(block) {
                            unaccounted.remove(&block);
                        }
                        slab.is_unused(block)
                    });
                    assert!(free.count() == slab.unused() && slab.unused() < shape.slots as usize);
                    assert_eq!(listed.remove(&slab.0.start()), slab.unused() > 0);
                    (slots, unused) = (slots + shape.slots as usize, unused + slab.unused());
                }
                assert_eq!((shelf.slots, shelf.unused, listed.len()), (slots, unused, 0));
                bytes += shape.bytes(slots - unused);
            }
            assert_eq!(self.pages.ledger.shards[shard.id].bytes.get(), bytes);
        }
        assert!(unaccounted.is_empty(), "a block that is out is also unused");
        let in_use = |slab: &Slab| slab.bin().shape().slots as usize - slab.unused();
        assert_eq!(slabs.iter().map(in_use).sum::<usize>(), issued.len(), "a block is lost");
    }
}

/// A heap with two shards, and the blocks of one bin that are out of it.
struct World {
    heap: Box<Heap<Fake>>,
    bin: Bin,
    out: Vec<Address>,
}

impl World {
    fn new(bin: Bin) -> Self {
        let heap = Fake::default().boxed(Heap::new);
        heap.pages.ledger.open_shard(1);
        Self { heap, bin, out: Vec::new() }
    }

    fn take(&mut self, shard: usize, count: usize) -> Vec<Address> {
        let mut blocks = vec![Address(0); count];
        let taken = self.heap.refill(shard, self.bin, &mut blocks);
        assert!(taken > 0);
        blocks.truncate(taken);
        self.out.extend(&blocks);
        blocks
    }

    fn give(&mut self, home: Option<usize>, count: usize) {
        let mut blocks = self.out.split_off(self.out.len().saturating_sub(count));
        // SAFETY: the blocks came from `take`.
        self.heap.flush(home, unsafe { Batch::new(self.bin, &mut blocks) });
    }

    fn purge_gaps(&self, shard: usize) -> Size {
        let mut purged = Size::ZERO;
        self.heap.purge_gaps(shard, Duration::ZERO, &Effort::UNLIMITED, &mut purged);
        purged
    }
}

#[test]
fn random_batches_and_recoveries_keep_every_slot_accounted_for() {
    for (seed, bin) in Bin::all().enumerate().step_by(6) {
        let (mut random, mut world) = (fastrand::Rng::with_seed(seed as u64), World::new(bin));
        for _ in 0..60 {
            let (shard, count) = (random.usize(..2), random.usize(1..=bin.shape().slots as usize));
            if random.bool() {
                random.shuffle(&mut world.out);
            }
            match random.u32(..10) {
                0 => _ = world.purge_gaps(shard),
                1 => {
                    world.heap.drain_depots(shard, true, &Effort::UNLIMITED);
                    // What a thread that vanished halfway could leave.
                    world.heap.shard(shard).held.shelves[bin.index()].rings = [Ring::EMPTY; 2];
                    world.heap.shards[shard].orphan();
                }
                2..6 => _ = world.take(shard, count),
                _ => world.give(random.bool().then_some(shard), count),
            }
            world.heap.verify(world.out.iter().copied());
        }
        world.give(None, usize::MAX);
        (0..2).for_each(|shard| _ = world.heap.drain_depots(shard, true, &Effort::UNLIMITED));
        assert_eq!(world.heap.pages.verify(), []);
    }
}

#[test]
fn a_refill_is_used_in_address_order_whatever_the_order_of_the_frees() {
    let mut world = World::new(Bin::tiny(40));
    world.take(0, 1000);
    fastrand::Rng::with_seed(1).shuffle(&mut world.out);
    world.give(None, 500);
    assert!(world.take(0, 700).is_sorted_by(|later, sooner| later > sooner));
}

#[test]
fn purging_gaps_leaves_only_the_pages_of_the_blocks_in_use_and_their_headers() {
    let mut world = World::new(Bin::tiny(1000));
    let blocks = world.take(0, 63);
    let (slab, kernel) =
        (blocks[62] - Size(16)..blocks[62] + Size::kib(64) - Size(16), &world.heap.pages.host);
    kernel.touch(slab.clone());
    // This one starts 16 bytes into a page.
    world.out.swap(0, 62 - 32);
    let survivor = world.out[0];
    world.give(None, 62);
    let page = Size(crate::os::memory::page_size());
    assert_eq!([world.purge_gaps(0), world.purge_gaps(0)], [Size::kib(64) - page, Size::ZERO]);
    assert_eq!(
        world.heap.pages.host.count(survivor - Size(1)..survivor + Size::kib(1), RESIDENT),
        page
    );
}

#[test]
fn a_depot_that_nobody_takes_from_is_emptied_and_shut() {
    let mut world = World::new(Bin::tiny(500));
    (0..400).for_each(|_| _ = world.take(0, 60));
    while !world.out.is_empty() {
        world.give(Some(1), 60);
    }
    assert_eq!(world.heap.pages.verify(), []);
}

#[test]
fn round_mid_sizes_start_at_different_lines_from_slab_to_slab() {
    for size in [64 << 10, 128 << 10, 256 << 10] {
        let mut world = World::new(Bin::mid(size));
        let lines: BTreeSet<_> = (0..24).map(|_| world.take(0, 1)[0].0 % 4096).collect();
        assert!(lines.len() >= 16, "{size}: {lines:?}");
    }
}

#[test]
fn a_batch_stops_at_a_block_that_is_there_twice_is_free_or_is_no_block() {
    let mut random = fastrand::Rng::with_seed(1);
    for (size, kind) in [8, 40, 200, 900].into_iter().flat_map(|it| [(it, 0), (it, 1), (it, 2)]) {
        let mut world = World::new(Bin::tiny(size));
        let mut blocks = world.take(0, 200).split_off(1);
        world.out.truncate(1);
        world.give(None, 1);
        random.shuffle(&mut blocks[1..]);
        let (bad, fault) = match kind {
            0 => (blocks[3], Fault::DoubleFree),
            1 => (*blocks.iter().max().unwrap() + world.bin.shape().bytes(1), Fault::DoubleFree),
            _ => (blocks[50] + Size(8), Fault::Interior),
        };
        blocks[50] = bad;
        // SAFETY: the blocks lie in a slab of the bin.
        let given = unsafe { world.heap.shard(0).give(world.bin, &mut blocks) };
        assert!(given.fault == Some((fault, bad)), "{size}, {kind}");
        assert_eq!(given.left, blocks.len() - 51);
    }
}
