//! The header byte, and the room that blocks take up.

use crate::harness::Case;
use crate::harness::settings::{HEADER_MODE, HOTFULL, combinations};

cases!("layout.c":
    tiny_blocks_waste_at_most_16_bytes_or_an_eighth,
    larger_blocks_waste_at_most_a_quarter,
    over_aligned_blocks_waste_about_their_alignment,
    a_block_that_grows_in_small_steps_moves_once_in_each_class,
    a_new_thread_does_not_reuse_the_block_that_it_was_handed,
);

#[test]
fn every_tiny_size_has_its_header() {
    let case = Case::new("layout.c", "every_tiny_size_has_its_header");
    case.passes();
    for settings in combinations().filter(|it| !it.contains(&(HEADER_MODE, "OFF"))) {
        case.clone().envs(&settings).passes();
    }
}

#[test]
fn free_retires_a_full_header_and_leaves_a_light_one() {
    for (mode, kept) in [("FULL", 0), ("LIGHT", 1)] {
        let case = Case::new("layout.c", "header_after_free").env(HEADER_MODE, mode);
        assert_eq!(case.passes().figure("kept"), kept, "{mode}");
    }
}

#[test]
fn no_byte_is_spent_on_a_header_that_is_off() {
    for hotfull in ["0", "1"] {
        let case = Case::new("layout.c", "slot_of_16_bytes").env(HOTFULL, hotfull);
        assert_eq!(case.passes().figure("slot"), 32);
        assert_eq!(case.env(HEADER_MODE, "OFF").passes().figure("slot"), 16);
    }
}

#[test]
fn waste_is_bounded_without_headers_too() {
    let case = Case::new("layout.c", "tiny_blocks_waste_at_most_16_bytes_or_an_eighth");
    case.env(HEADER_MODE, "OFF").passes();
}
