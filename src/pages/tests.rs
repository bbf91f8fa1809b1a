//! The page heap over the fake kernel. `huge_pages.rs` and `retention.rs` have the policies.

mod huge_pages;
mod retention;

use super::big::{Big, Place, Purpose};
use super::fake::{Fake, WRITTEN};
use super::{Pages, purge::Effort};
use crate::os::address::{Address, Size};
use core::ops::Range;
use core::time::Duration;
use std::{boxed::Box, collections::BTreeSet, vec::Vec};

/// A page heap, driven as the layers above drive it.
struct World(Box<Pages<Fake>>);

fn bytes_of(block: Big) -> Range<Address> {
    block.address()..block.address() + block.usable_size()
}

impl World {
    fn new(fake: Fake) -> Self {
        let pages = fake.boxed(Pages::new);
        pages.ledger.open_shard(3);
        Self(pages)
    }

    fn kernel(&self) -> &Fake {
        &self.0.host
    }

    fn resident(&self) -> Size {
        self.kernel().resident.get()
    }

    fn settled<T>(&self, work: impl FnOnce(&Pages<Fake>) -> T) -> T {
        self.0.look_at_clock();
        let result = work(&self.0);
        if self.0.is_unsettled() {
            self.0.settle(&mut { Effort::UNLIMITED });
        }
        result
    }

    /// Takes a block and checks what is promised of it.
    fn try_take(&self, shard: usize, size: Size, align: Size, purpose: Purpose) -> Option<Big> {
        let block = self.settled(|pages| pages.take_big(shard, size, align, purpose))?;
        assert!(block.usable_size() >= size && block.address().is_aligned(align));
        assert!(
            purpose != Purpose::Zeroed
                || self.kernel().count(bytes_of(block), WRITTEN) == Size::ZERO
        );
        Some(block)
    }

    fn take(&self, size: Size, purpose: Purpose) -> Big {
        self.try_take(0, size, Size(16), purpose).unwrap()
    }

    fn fill(&self, shard: usize, size: Size) -> Big {
        let block = self.try_take(shard, size, Size(16), Purpose::Any).unwrap();
        self.kernel().touch(block.address()..block.address() + size);
        block
    }

    fn build(&self, total: Size, size: Size) -> Vec<Big> {
        (0..total.0 / size.0).map(|_| self.fill(0, size)).collect()
    }

    fn give(&self, block: Big) {
        // SAFETY: tests give each block once.
        self.settled(|pages| unsafe { pages.give_big(block) });
    }

    fn drop_all(&self, blocks: Vec<Big>) {
        blocks.into_iter().for_each(|block| self.give(block));
        self.0.verify();
    }

    fn wait(&self, seconds: u64) {
        self.kernel().pass(Duration::from_secs(seconds));
        let age = super::Host::rules(self.kernel()).age;
        self.settled(|pages| (0..4).for_each(|id| _ = pages.expire(id, age, &Effort::UNLIMITED)));
    }

    /// Random calls, with the verifier after each. Returns how many allocations failed.
    fn exercise(&self, seed: u64, steps: usize) -> usize {
        let (mut random, mut blocks, mut failures) =
            (fastrand::Rng::with_seed(seed), Vec::new(), 0);
        for _ in 0..steps {
            let size = Size(random.usize(3..8) << random.u32(16..23));
            let victim = (!blocks.is_empty()).then(|| random.usize(..blocks.len()));
            match (random.u32(..21), victim) {
                (0, _) => self.0.unmap_free(8192, Size(1)),
                (1, _) => _ = self.0.purge_all(),
                (2, _) => self.wait(4),
                (3, _) if blocks.iter().all(|it| matches!(it, Big::Large(_))) => {
                    // Spares are lost in a recovery, and the fake kernel would miss them.
                    self.0.unmap_free(1, Size::ENDLESS);
                    self.0.arenas[random.usize(..4)].orphan();
                }
                (4..7, Some(victim)) => {
                    // SAFETY: the block is live, and the result replaces it.
                    let resized = self
                        .settled(|pages| unsafe { pages.resize_big(blocks[victim], size, true) });
                    blocks[victim] = resized
                        .inspect(|it| assert!(it.usable_size() >= size))
                        .unwrap_or(blocks[victim]);
                    self.kernel().touch(bytes_of(blocks[victim]));
                }
                (7..14, Some(victim)) => {
                    let (block, range) = (blocks[victim], bytes_of(blocks.swap_remove(victim)));
                    assert_eq!(self.0.locate(range.start), Place::Big(block));
                    assert_eq!(self.0.locate(range.end - Size(1)), Place::Interior);
                    self.give(block);
                    assert!(
                        self.kernel().failing_call.get().is_some()
                            || self.0.locate(range.start) == Place::Freed
                    );
                }
                _ => {
                    let align =
                        Size(if random.u32(..4) == 0 { 1 << random.u32(17..27) } else { 16 });
                    let purpose =
                        random.choice([Purpose::Any, Purpose::Zeroed, Purpose::Growing]).unwrap();
                    let block = self.try_take(random.usize(..4), size, align, purpose);
                    blocks.extend(block.inspect(|&it| self.kernel().touch(bytes_of(it))));
                    failures += usize::from(block.is_none());
                }
            }
            self.0.verify();
            blocks.sort_by_key(|block| block.address());
            assert!(blocks.windows(2).all(|pair| bytes_of(pair[0]).end <= pair[1].address()));
            assert_eq!(self.0.footprint().big, blocks.iter().map(|it| it.usable_size()).sum());
        }
        self.drop_all(blocks);
        assert_eq!(self.0.totals().map(|it| it.in_use), [Size::ZERO; 2]);
        failures
    }
}

#[test]
fn random_calls_keep_the_heap_consistent() {
    for seed in 0..8 {
        let world = World::new(Fake::with(|fake| {
            fake.ignores_hints = seed == 0;
            fake.snapshot.huge_unasked = seed % 4 == 1;
            fake.snapshot.huge_pages = seed != 5;
            fake.trim_threshold = (seed == 2).then_some(usize::MAX);
        }));
        assert_eq!(world.exercise(seed, 200), 0);
    }
}

#[test]
fn any_one_failed_system_call_costs_at_most_one_allocation() {
    let world = World::new(Fake::default());
    world.exercise(7, 50);
    assert!(world.kernel().calls.get() > 40);
    for call in 1..=world.kernel().calls.get() {
        let world = World::new(Fake::with(|fake| fake.failing_call.set(Some(call))));
        assert!(world.exercise(7, 50) <= 1, "call {call}");
    }
}

#[test]
fn blocks_of_one_size_start_at_different_lines_and_keep_to_those() {
    for size in [300, 448, 1024, 3328, 32 << 10].map(Size::kib) {
        let world = World::new(Fake::default());
        let mut blocks: Vec<_> = (0..16).map(|_| world.take(size, Purpose::Any)).collect();
        let lines = |blocks: &[Big]| -> BTreeSet<_> {
            blocks.iter().map(|it| it.address().0 % 4096).collect()
        };
        let (first, mut random) = (lines(&blocks), fastrand::Rng::with_seed(1));
        assert_eq!(first.len(), 16, "{size:?}");
        for _ in 0..20 {
            world.give(blocks.swap_remove(random.usize(..16)));
            blocks.push(world.take(size, Purpose::Any));
            assert_eq!(lines(&blocks), first, "{size:?}");
        }
    }
}

#[test]
fn an_aligned_hole_is_reused_by_a_block_that_just_fits() {
    let (world, size) = (World::new(Fake::default()), Size::mib(2));
    let take = || world.try_take(0, size, size, Purpose::Any).unwrap();
    let blocks: Vec<_> = (0..200).map(|_| take()).collect();
    let address = blocks[77].address();
    world.give(blocks[77]);
    assert_eq!(take().address(), address);
}

#[test]
fn the_hard_limit_counts_every_arena_and_both_kinds() {
    let world = World::new(Fake::with(|fake| fake.snapshot.hard_limit = Size::mib(100).0));
    let take = |shard, mib| world.try_take(shard, Size::mib(mib), Size(16), Purpose::Any);
    let blocks = [take(0, 60), take(1, 15), take(2, 15)].map(Option::unwrap);
    assert_eq!([take(3, 10), take(3, 20)], [None; 2]);
    world.give(blocks[0]);
    assert!(take(3, 10).is_some() && take(3, 50).is_some());
}

#[test]
fn buffers_that_grow_side_by_side_in_recycled_memory_seldom_move() {
    let world = World::new(Fake::default());
    world.drop_all(world.build(Size::mib(30), Size::mib(1)));
    let (mut moves, resident) = (0, world.resident());
    let mut buffers = [(); 3].map(|()| world.take(Size::kib(300), Purpose::Growing));
    for size in (5..40).map(|units| Size::kib(64) * units) {
        for buffer in &mut buffers {
            // SAFETY: the result replaces the buffer.
            let resized = world.settled(|pages| unsafe { pages.resize_big(*buffer, size, true) });
            *buffer = resized.unwrap_or_else(|| {
                let moved = world.take(size, Purpose::Growing);
                moves += 1;
                world.give(*buffer);
                moved
            });
        }
    }
    assert!(moves <= buffers.len(), "{moves} moves");
    assert_eq!(world.resident(), resident);
}
