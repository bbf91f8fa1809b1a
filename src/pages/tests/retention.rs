//! How much dirty memory is kept, and for how long.

use super::*;
use crate::config::snapshot::Purge;

const SIZES: [Size; 4] = [Size::kib(320), Size::mib(3), Size::mib(20), Size::mib(200)];

impl World {
    /// Builds and drops, and returns the bytes that that faulted in.
    fn cycle(&self, total: Size, size: Size) -> Size {
        let before = self.kernel().faulted.get();
        self.drop_all(self.build(total, size));
        self.kernel().faulted.get() - before
    }
}

#[test]
fn memory_used_once_goes_back_in_any_order() {
    for (size, shuffled) in SIZES.into_iter().flat_map(|size| [(size, false), (size, true)]) {
        let world = World::new(Fake::default());
        let mut blocks = world.build(Size::mib(512), size);
        if shuffled {
            fastrand::Rng::with_seed(1).shuffle(&mut blocks);
        }
        world.drop_all(blocks);
        assert!(world.resident() <= Size::mib(34), "{size:?}: {:?}", world.resident());
    }
}

#[test]
fn a_cycle_of_any_size_stops_faulting_is_offered_to_the_kernel_and_expires() {
    for size in SIZES {
        let world = World::new(Fake::default());
        for round in 0..6 {
            let faulted = world.cycle(Size::mib(800), size);
            assert!(round < 3 || faulted == Size::ZERO, "{size:?}, round {round}: {faulted:?}");
            assert!(world.kernel().firm() <= Size::mib(66));
            world.wait(5);
        }
        world.wait(3);
        assert_eq!(world.resident(), Size::ZERO);
        world.cycle(Size::mib(800), size);
        assert!(world.resident() <= Size::mib(34), "an expired cycle is not remembered");
    }
}

#[test]
fn a_cycle_may_move_between_arenas_and_between_kinds() {
    let world = World::new(Fake::default());
    for round in 0..12 {
        let before = world.kernel().faulted.get();
        world.drop_all((0..100).map(|_| world.fill(round % 4, Size::mib(1))).collect());
        world.give(world.fill((round + 1) % 4, Size::mib(60)));
        world.wait(1);
        assert!(round < 6 || world.kernel().faulted.get() == before, "round {round}");
    }
}

#[test]
fn a_buffer_that_is_in_use_does_not_keep_an_old_cycle_alive() {
    for (old, buffer) in
        [(1, 10), (1, 40), (200, 10), (200, 40)].map(|(a, b)| (Size::mib(a), Size::mib(b)))
    {
        let world = World::new(Fake::default());
        (0..3).for_each(|_| _ = world.cycle(Size::mib(600), old));
        for round in 0..10 {
            let faulted = world.cycle(buffer, buffer);
            assert!(round < 2 || faulted == Size::ZERO, "{old:?}, {buffer:?}, round {round}");
            world.wait(1);
        }
        assert!(world.resident() <= buffer + Size::mib(4), "{old:?}, {buffer:?}");
    }
}

#[test]
fn light_use_and_a_trickle_of_frees_keep_only_their_own_units() {
    let (world, size) = (World::new(Fake::default()), Size::kib(300));
    let mut blocks = world.build(Size::mib(6), size);
    let mut late = [18, 11, 5].map(|index| blocks.remove(index)).into_iter();
    world.drop_all(blocks);
    for second in 0..9 {
        let faulted = world.cycle(size, size);
        assert_eq!(faulted, Size::ZERO);
        late.by_ref().take(usize::from(second >= 4)).for_each(|block| world.give(block));
        world.wait(1);
    }
    assert!(world.resident() <= size * 2, "{:?}", world.resident());
}

#[test]
fn new_demand_for_one_kind_displaces_the_other() {
    for (first, then) in [(Size::mib(1), Size::mib(50)), (Size::mib(50), Size::mib(1))] {
        let world = World::new(Fake::default());
        (0..3).for_each(|_| _ = world.cycle(Size::mib(200), first));
        world.build(Size::mib(200), then);
        assert!(world.resident() <= Size::mib(230), "{first:?}: {:?}", world.resident());
    }
}

#[test]
fn the_settings_decide_how_much_is_kept_and_how_long() {
    let kept = |purge, trim_threshold| {
        let world = World::new(Fake::with(|it| {
            (it.snapshot.purge, it.trim_threshold) = (purge, trim_threshold)
        }));
        world.cycle(Size::mib(100), Size::kib(1020));
        [0, 10, 30].map(|seconds| (world.wait(seconds), world.resident().0 >> 20).1)
    };
    assert!(matches!(kept(Purge::Eager, None), [..=2, 0, 0]));
    assert!(matches!(kept(Purge::Adaptive, None), [28..=33, 0, 0]));
    assert!(matches!(kept(Purge::After(20_000), None), [99..=104, 99..=104, 0]));
    assert!(matches!(kept(Purge::Never, None), [99..=104, 99..=104, 99..=104]));
    assert!(matches!(kept(Purge::Eager, Some(usize::MAX)), [99..=104, 99..=104, 99..=104]));
    assert!(matches!(kept(Purge::Never, Some(50 << 20)), [46..=51, 46..=51, 46..=51]));
}

#[test]
fn eager_purging_keeps_a_cycle_only_beside_as_much_in_use() {
    let world = World::new(Fake::with(|fake| fake.snapshot.purge = Purge::Eager));
    let steady = || [(); 4].map(|()| world.cycle(Size::mib(20), Size::kib(1020)))[3];
    assert!(steady() > Size::mib(16));
    world.build(Size::mib(30), Size::mib(1));
    assert_eq!(steady(), Size::ZERO);
}

#[test]
fn a_heap_that_may_not_shrink_reuses_a_huge_block_for_smaller_ones() {
    let world = World::new(Fake::with(|fake| fake.trim_threshold = Some(usize::MAX)));
    world.cycle(Size::mib(100), Size::mib(100) - Size::kib(4));
    assert_eq!(world.cycle(Size::mib(80), Size::kib(300)), Size::ZERO);
}

#[test]
fn nothing_spare_is_kept_near_the_limit_whatever_the_settings() {
    let limit = Size::mib(256);
    let world = World::new(Fake::with(|it| {
        (it.snapshot.soft_limit, it.snapshot.purge) = (limit.0, Purge::Never)
    }));
    for (round, size) in SIZES.into_iter().cycle().take(9).enumerate() {
        let fill = |_| (world.fill(round % 4, size), assert!(world.resident() <= limit)).0;
        world.drop_all((0..Size::mib(200).0 / size.0).map(fill).collect());
    }
}

#[test]
fn a_kernel_that_refuses_to_purge_is_not_asked_again() {
    let world = World::new(Fake::default());
    let blocks = world.build(Size::mib(256), Size::kib(300));
    world.kernel().locked.set(true);
    world.kernel().calls.set(0);
    world.drop_all(blocks);
    assert!((1..400).contains(&world.kernel().calls.get()), "{}", world.kernel().calls.get());
    world.take(Size::kib(300), Purpose::Zeroed);
}
