//! What the C and C++ entry points promise, under every setting.

use crate::harness::settings::{HEADER_MODE, combinations_with};
use crate::harness::{Case, build};

cases!(const C_CASES = "contract.c":
    zero_sizes_give_unique_pointers,
    realloc_of_null_allocates,
    realloc_to_zero_frees_and_returns_null,
    impossible_sizes_give_enomem,
    calloc_overflow_gives_enomem,
    failed_realloc_leaves_the_block_live_and_unchanged,
    realloc_keeps_the_old_usable_size,
    realloc_takes_over_aligned_blocks,
    calloc_clears_recycled_memory,
    every_free_keeps_errno,
    null_is_fine_even_as_the_first_call,
    every_size_is_aligned_to_16,
    any_power_of_two_up_to_1_gib_is_an_alignment,
    posix_memalign_refuses_a_bad_alignment_and_leaves_its_output,
    aligned_alloc_refuses_a_bad_alignment,
    memalign_rounds_a_bad_alignment_up,
    valloc_and_pvalloc_give_pages,
    sized_frees_ignore_the_size,
    libc_aliases_share_the_heap,
    libc_functions_that_allocate_share_the_heap,
    mallopt_accepts_common_tuning,
);

cases!(const CPP_CASES = "operators.cpp":
    failed_new_loops_through_the_handler_then_throws,
    failed_nothrow_new_returns_null,
    sized_deletes_ignore_the_size,
);

cases!("replaced_operators.cpp": replaced_new_and_delete_get_all_the_other_forms);

#[test]
fn a_library_that_replaces_new_and_delete_gets_every_form() {
    let case = Case::new("operators.cpp", "a_library_that_replaces_new_and_delete_gets_every_form");
    case.preloads(&[build::library(), &build::shared_object("operators.cpp")]).passes();
}

#[test]
fn new_throws_in_a_cpp_plugin_of_a_c_program() {
    let case = Case::new("libraries.c", "new_throws_in_a_cpp_plugin_of_a_c_program");
    case.arg(build::shared_object("cpp_plugin.cpp").display()).passes();
}

fn holds_under_every_combination(header_mode: &'static str) {
    for settings in combinations_with(&[(HEADER_MODE, header_mode)]) {
        for (program, names) in [("contract.c", C_CASES), ("operators.cpp", CPP_CASES)] {
            for name in names {
                Case::new(program, name).envs(&settings).passes();
            }
        }
    }
}

#[test]
fn holds_under_every_combination_with_full_headers() {
    holds_under_every_combination("FULL");
}

#[test]
fn holds_under_every_combination_with_light_headers() {
    holds_under_every_combination("LIGHT");
}

#[test]
fn holds_under_every_combination_without_headers() {
    holds_under_every_combination("OFF");
}
