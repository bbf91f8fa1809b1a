//! `hakmem_compact` empties sparse slabs, and leaves dense ones alone.

use crate::harness::Case;
use crate::heaps::SETTINGS;

cases!("compaction.c": any_block_is_taken_and_keeps_its_alignment);

fn case(name: &str, [count, least, greatest]: [usize; 3], in_heap: bool) -> Case {
    Case::new("compaction.c", name).arg(count).arg(least).arg(greatest).arg(u8::from(in_heap))
}

#[test]
fn three_passes_and_a_trim_leave_little_more_than_the_survivors() {
    let shapes = [[2_000_000, 100, 100], [2_000_000, 16, 256], [100_000, 1040, 4000]];
    for (shape, in_heap, in_order) in itertools::iproduct!(shapes, [false, true], [0, 1]) {
        let outcome = case("survivors", shape, in_heap).arg(in_order).passes();
        let [live, resident, moved] =
            ["live", "resident", "moved_later"].map(|it| outcome.figure(it));
        println!("{shape:?} {in_heap} {in_order}: {:.3}", resident as f64 / live as f64);
        assert!(resident * 10 <= live * 13 && moved <= shape[0] / 1000, "{outcome}");
    }
}

#[test]
fn a_pass_over_a_dense_heap_moves_nothing() {
    for shape in [[200_000, 16, 1000], [5000, 1000, 20_000], [300, 16, 1000]] {
        [false, true].into_iter().for_each(|in_heap| _ = case("dense", shape, in_heap).passes());
    }
}

#[test]
fn blocks_keep_their_contents_under_other_settings() {
    for ((name, value), in_heap) in itertools::iproduct!(SETTINGS, [false, true]) {
        case("survivors", [20_000, 16, 2000], in_heap).arg(0).env(name, value).passes();
    }
}
