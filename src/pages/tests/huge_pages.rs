//! Huge pages go where they pay, and nowhere else.

use super::*;
use crate::config::bins::Bin;
use crate::os::{address::Span, memory::Kernel};
use crate::pages::fake::HUGE;
use crate::pages::runs::Usage;
use crate::pages::segment::EXTENT;
use crate::pages::trust::BENEFIT;

const SIZES: [Size; 6] =
    [Size::kib(300), Size::mib(1), Size::mib(3), Size::mib(8), Size::mib(16), Size::mib(40)];

impl World {
    fn on_huge_pages(&self, blocks: &[Big]) -> Size {
        blocks.iter().map(|&block| self.kernel().count(bytes_of(block), HUGE)).sum()
    }

    /// Blocks of which the top 12 KiB are used. Returns by how much they grew the heap.
    fn add_stacks(&self, count: usize, size: Size) -> Size {
        let before = self.resident();
        for _ in 0..count {
            let top = self.take(size, Purpose::Any).address() + size;
            self.kernel().touch(top - Size::kib(12)..top);
        }
        self.resident() - before
    }
}

#[test]
fn blocks_that_are_filled_get_huge_pages() {
    for size in SIZES {
        let world = World::new(Fake::default());
        let blocks = world.build(Size::mib(400), size);
        assert!(world.on_huge_pages(&blocks) > Size::mib(360), "{size:?}");
    }
}

#[test]
fn blocks_that_are_filled_with_zeros_mostly_get_huge_pages() {
    let (world, size) = (World::new(Fake::default()), Size::kib(500));
    let zeroed = |_| {
        let block = world.take(size, Purpose::Any);
        // SAFETY: the block is this test's.
        world.kernel().clear(&mut unsafe { Span::claim(bytes_of(block)) });
        block
    };
    let blocks: Vec<_> = (0..800).map(zeroed).collect();
    assert!(world.on_huge_pages(&blocks) > Size::mib(350));
}

#[test]
fn blocks_that_are_hardly_used_cost_little_before_and_after_dense_ones() {
    for (size, unasked) in SIZES.into_iter().flat_map(|size| [(size, false), (size, true)]) {
        let world = World::new(Fake::with(|fake| fake.snapshot.huge_unasked = unasked));
        let (used, waste) = (Size::kib(16) * 200, BENEFIT + EXTENT * 2);
        assert!(world.add_stacks(200, size) <= used + waste, "{size:?}");
        world.build(Size::mib(200), size);
        assert!(world.add_stacks(200, size) <= used + waste, "{size:?} after dense ones");
    }
}

#[test]
fn dense_blocks_earn_huge_pages_after_sparse_ones_of_their_size() {
    let world = World::new(Fake::default());
    world.add_stacks(400, Size::mib(1));
    assert!(world.on_huge_pages(&world.build(Size::mib(400), Size::mib(1))) > Size::mib(300));
}

#[test]
fn the_gaps_between_over_aligned_blocks_stay_out_of_ram() {
    let world = World::new(Fake::default());
    for align in [Size::kib(256), Size::mib(2), Size::mib(64)] {
        let before = world.resident();
        for _ in 0..100 {
            let block = world.try_take(0, Size::kib(64), align, Purpose::Any).unwrap();
            world.kernel().touch(block.address()..block.address() + Size::kib(64));
        }
        assert_eq!(world.resident() - before, Size::kib(6400), "{align:?}");
    }
}

#[test]
fn dense_slabs_get_huge_pages_once_the_heap_is_big_and_first_slabs_never_do() {
    let world = World::new(Fake::default());
    let is_huge = |usage| {
        let taken = world.0.take_slab(0, Bin::tiny(8), usage, true).unwrap();
        world.kernel().count(taken.run.range(), HUGE) > Size::ZERO
    };
    assert!((0..100).all(|_| !is_huge(Usage::Dense)));
    world.take(Size::mib(1), Purpose::Zeroed);
    for dense in (0..2000).map(|index| index % 7 != 0) {
        assert_eq!(is_huge(if dense { Usage::Dense } else { Usage::Sparse }), dense);
    }
    world.0.verify();
}

#[test]
fn purging_spares_huge_pages_that_are_in_use() {
    let world = World::new(Fake::default());
    let blocks = world.build(Size::mib(256), Size::kib(508));
    // Frees the upper half, and a quarter of each huge page in the lower half.
    let is_freed = |&(index, block): &(usize, Big)| {
        index >= 258 || block.address().0 % EXTENT.0 < EXTENT.0 / 4
    };
    let (freed, kept): (Vec<_>, Vec<_>) = blocks.into_iter().enumerate().partition(is_freed);
    let kept: Vec<_> = kept.into_iter().map(|(_, block)| block).collect();
    let huge = world.on_huge_pages(&kept);
    world.drop_all(freed.into_iter().map(|(_, block)| block).collect());
    assert!(world.resident() < Size::mib(170) && huge > Size::mib(88));
    assert_eq!(world.on_huge_pages(&kept), huge);
}

/// Rounds of a zeroed table, which gets a few writes and may be read whole. Returns the
/// system calls of the last.
fn use_tables(world: &World, size: Size, is_read: bool) -> usize {
    let round = |()| {
        let calls = world.kernel().calls.get();
        let block = world.take(size, Purpose::Zeroed);
        (0..8)
            .map(|it| block.address() + size / 8 * it)
            .for_each(|it| world.kernel().touch(it..it + Size(1)));
        if is_read {
            world.kernel().read(bytes_of(block));
        }
        world.give(block);
        world.kernel().calls.get() - calls
    };
    [(); 6].map(round)[5]
}

#[test]
fn calloc_purges_a_table_that_is_hardly_touched_and_clears_one_that_is_read() {
    for size in [2, 8, 24, 300].map(Size::mib) {
        let world = World::new(Fake::default());
        use_tables(&world, size, false);
        assert!(world.resident() < Size::mib(1), "{size:?}");
        assert_eq!(use_tables(&world, size, true), 0, "{size:?}");
    }
}
