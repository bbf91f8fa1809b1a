//! Other address spaces, page sizes, sandboxes and schedules.

use crate::harness::{Case, KIB};

cases!("address_space.c":
    every_address_hint_may_be_refused,
    the_address_space_may_have_39_bits,
    a_foreign_mapping_just_above_the_heap_is_left_alone,
);

cases!("sandbox.c":
    seven_system_calls_are_enough_after_start_up,
    unusual_flags_may_be_refused_from_the_start,
    unusual_flags_may_be_refused_after_start_up,
    no_file_is_opened_and_no_thread_started,
    a_single_threaded_program_can_unshare,
    calloc_gives_zeros_where_purging_does_nothing,
);

cases!("scheduling.c":
    many_threads_on_one_cpu_finish_without_yielding,
    threads_sleep_while_a_lock_holder_is_stalled,
    a_10_khz_signal_does_no_harm,
);

#[test]
fn pages_may_be_16_or_64_kib() {
    for page in [16 * KIB, 64 * KIB] {
        Case::new("page_size.c", "big_pages").arg(page).passes();
    }
}
