use super::*;
use crate::os::memory::KIB;
use crate::pages::fake::{self, DENSE, FakeOs};
use crate::pages::runs::EXTENT;
use std::vec::Vec;

type Heap = PageHeap<FakeOs>;
type Blocks = Vec<(usize, usize)>;

fn default_heap() -> Heap {
    fake::heap(FakeOs::default(), || DENSE)
}

/// Takes a block, checks what is promised of it, and writes all over it.
fn take(heap: &mut Heap, size: usize, align: usize, purpose: Purpose) -> Option<(usize, usize)> {
    let Big { start, len, written } = heap.take_big(size, align, purpose)?;
    assert!(len >= size && start.is_multiple_of(align));
    for unit in (start..start + len).step_by(UNIT) {
        assert!(written.contains(&unit) || !heap.os.page(unit).unwrap().written);
    }
    heap.os.touch(start, len);
    Some((start, len))
}

fn build(heap: &mut Heap, total: usize, size: usize) -> Blocks {
    (0..total / size).map(|_| take(heap, size, 16, Purpose::Any).unwrap()).collect()
}

fn drop_all(heap: &mut Heap, blocks: Blocks) {
    blocks.into_iter().for_each(|(start, len)| heap.give_big(start, len));
    heap.verify();
}

/// Random calls, with the verifier after each. Returns how many allocations failed.
fn exercise(heap: &mut Heap, seed: u64, steps: usize) -> usize {
    let (mut random, mut blocks, mut failures) = (fastrand::Rng::with_seed(seed), Blocks::new(), 0);
    for _ in 0..steps {
        let size = random.usize(3..8) << random.u32(16..24);
        let victim = (!blocks.is_empty()).then(|| random.usize(..blocks.len()));
        match (random.u32(..20), victim) {
            (0, _) => heap.unmap_free(),
            (1, _) => drop(heap.trim()),
            (2, _) => heap.os.seconds += 4,
            (3..6, Some(victim)) => {
                let (start, len) = blocks[victim];
                blocks[victim] = heap.resize_big(start, len, size, 16).unwrap_or((start, len));
                heap.os.touch(blocks[victim].0, blocks[victim].1);
            }
            (6..13, Some(victim)) => {
                let (start, len) = blocks.swap_remove(victim);
                assert_eq!(heap.locate(start + len - 1), Place::Interior);
                heap.give_big(start, len);
                assert_eq!(heap.locate(start), Place::Freed);
            }
            _ => match take(
                heap,
                size,
                if random.u32(..4) == 0 { 1 << random.u32(17..27) } else { 16 },
                random.choice([Purpose::Any, Purpose::Zeroed, Purpose::Growing]).unwrap(),
            ) {
                Some(block) => blocks.push(block),
                None => failures += 1,
            },
        }
        heap.verify();
        blocks.sort();
        assert!(blocks.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0));
    }
    drop_all(heap, blocks);
    assert_eq!(heap.in_use(), 0);
    failures
}

#[test]
fn random_calls_keep_the_heap_consistent() {
    for seed in 0..6 {
        let mut os = FakeOs::default();
        os.ignores_hints = seed == 0;
        assert_eq!(exercise(&mut fake::heap(os, || DENSE), seed, 250), 0);
    }
}

#[test]
fn any_one_failed_system_call_costs_at_most_one_allocation() {
    let mut heap = default_heap();
    exercise(&mut heap, 7, 120);
    assert!(heap.os.calls > 40);
    for call in 1..=heap.os.calls {
        let mut heap = default_heap();
        heap.os.failing_call = Some(call);
        assert!(exercise(&mut heap, 7, 120) <= 1, "call {call}");
    }
}

#[test]
fn memory_used_once_goes_back_in_any_order() {
    for (size, shuffled) in [(UNIT, false), (UNIT, true), (3 * MIB, true), (128 * MIB, false)] {
        let mut heap = default_heap();
        let mut blocks = build(&mut heap, 512 * MIB, size);
        if shuffled {
            fastrand::Rng::with_seed(1).shuffle(&mut blocks);
        }
        drop_all(&mut heap, blocks);
        assert!(heap.os.resident() <= 64 * MIB, "{size}: {}", heap.os.resident());
    }
}

#[test]
fn a_cyclic_program_stops_faulting_and_loses_its_credit_when_it_stops() {
    for size in [320 * KIB, 200 * MIB] {
        let mut heap = default_heap();
        for round in 0..30 {
            let before = heap.os.faulted;
            let blocks = build(&mut heap, 200 * MIB, size);
            drop_all(&mut heap, blocks);
            assert!(round < 3 || heap.os.faulted == before, "{size}, round {round}");
            heap.os.seconds += 1;
        }
        for _ in 0..3 {
            heap.os.seconds += 5;
            heap.tick();
        }
        assert!(heap.os.resident() <= 32 * MIB);
    }
}

#[test]
fn purging_spares_huge_pages_that_are_in_use() {
    let mut heap = default_heap();
    let blocks = build(&mut heap, 256 * MIB, UNIT);
    // Frees the upper half, and a quarter of each huge page in the lower half.
    let freed = |&(index, (start, _)): &(usize, (usize, usize))| {
        index >= 2048 || start % EXTENT < EXTENT / 4
    };
    let (freed, kept): (Vec<_>, Vec<_>) = blocks.into_iter().enumerate().partition(freed);
    let huge: Vec<_> = kept
        .iter()
        .map(|(_, block)| block.0)
        .filter(|&at| heap.os.page(at).unwrap().huge)
        .collect();
    drop_all(&mut heap, freed.into_iter().map(|(_, block)| block).collect());
    assert!(heap.os.resident() < 170 * MIB && huge.len() > 1400);
    assert!(
        huge.iter().all(|at| heap
            .os
            .page(at & !(EXTENT - 1))
            .is_some_and(|page| page.huge && page.resident))
    );
}

#[test]
fn a_small_heap_gets_no_huge_pages() {
    let mut heap = fake::heap(FakeOs::default(), || Policy { issued: MIB / 2, ..DENSE });
    let slabs: Vec<_> =
        (0..200).map(|_| heap.take_slab(Bin::tiny(8), true, true).unwrap().unit).collect();
    assert!(slabs.iter().all(|unit| !heap.os.page(unit.start()).unwrap().huge));
}

#[test]
fn dense_slabs_get_huge_pages_and_the_first_slabs_between_them_do_not() {
    let mut heap = default_heap();
    let kinds = (0..2000).map(|index| index % 7 != 0);
    let slabs: Vec<_> = kinds
        .map(|dense| (heap.take_slab(Bin::tiny(8), true, dense).unwrap().unit, dense))
        .collect();
    heap.verify();
    // The heap's first extent is mapped bit by bit, and is of neither kind.
    assert!(
        slabs[32..].iter().all(|(unit, dense)| heap.os.page(unit.start()).unwrap().huge == *dense)
    );
}

#[test]
fn the_purge_setting_decides_how_much_is_kept() {
    let policies: [fn() -> Policy; 2] =
        [|| Policy { purge: Purge::Eager, ..DENSE }, || Policy { purge: Purge::Never, ..DENSE }];
    let [eager, never] = policies.map(|policy| {
        let mut heap = fake::heap(FakeOs::default(), policy);
        let blocks = build(&mut heap, 100 * MIB, MIB);
        drop_all(&mut heap, blocks);
        heap.os.resident()
    });
    assert!(eager <= 2 * MIB && never >= 100 * MIB);
}

#[test]
fn a_kernel_that_refuses_to_purge_is_not_asked_at_every_free() {
    let mut heap = default_heap();
    let blocks = build(&mut heap, 256 * MIB, UNIT);
    (heap.os.locked, heap.os.calls) = (true, 0);
    drop_all(&mut heap, blocks);
    assert!((1..400).contains(&heap.os.calls), "{}", heap.os.calls);
}

#[test]
fn freeing_from_the_bottom_up_leaves_the_rest_of_a_segment_on_huge_pages() {
    let mut heap = default_heap();
    let mut blocks = build(&mut heap, 192 * MIB, UNIT);
    let kept = blocks.split_off(1800);
    drop_all(&mut heap, blocks);
    assert!(heap.os.resident() < 140 * MIB);
    assert!(kept.iter().all(|&(start, _)| heap.os.page(start).unwrap().huge));
}
