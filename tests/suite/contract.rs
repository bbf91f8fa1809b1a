//! What the C and C++ entry points promise, under every setting.

use crate::harness::settings::{GUARD_PAGES, HEADER_MODE, PROFILE, combinations_with};
use crate::harness::{Case, build, variant};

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

cases!(const MALLOCX_CASES = "mallocx.c":
    mallocx_aligns_and_zeroes_every_usable_byte,
    nallocx_gives_the_size_that_mallocx_would,
    impossible_requests_fail_and_leave_the_block,
    rallocx_keeps_the_contents_aligns_and_zeroes_what_is_new,
    xallocx_never_moves_a_block,
    xallocx_shrinks_a_large_block_and_grows_it_back,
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
    case.clone().preloads(&[build::library(), &build::shared_object("operators.cpp")]).passes();
    // One with a runtime inside is still not the runtime.
    let options = ["-static-libstdc++", "-Wl,--undefined=_ZSt15get_new_handlerv"];
    case.preloads(&[
        build::library(),
        &variant::shared_object("operators.cpp", "operators_with_runtime", &options),
    ])
    .passes();
}

#[test]
fn new_throws_in_a_cpp_plugin_of_a_c_program() {
    let case = Case::new("libraries.c", "new_throws_in_a_cpp_plugin_of_a_c_program");
    case.arg(build::shared_object("cpp_plugin.cpp").display()).passes();
}

/// Two plugins of a C program. The second has a C++ runtime of its own.
fn passes_with_two_plugins(name: &str, first: &str) {
    let second = variant::shared_object("cpp_plugin.cpp", "with_runtime", &["-static-libstdc++"]);
    let case = Case::new("libraries.c", name).arg(build::shared_object(first).display());
    let case = case.arg(second.display());
    case.on_glibc().passes();
    case.passes();
}

#[test]
fn a_cpp_plugin_of_a_c_program_keeps_its_own_operators() {
    passes_with_two_plugins(
        "a_cpp_plugin_of_a_c_program_keeps_its_own_operators",
        "own_operators.cpp",
    );
}

#[test]
fn each_cpp_runtime_calls_its_own_new_handler() {
    passes_with_two_plugins("each_cpp_runtime_calls_its_own_new_handler", "cpp_plugin.cpp");
}

#[test]
fn the_contract_holds_under_debug_and_guard_pages() {
    for setting in [(PROFILE, "DEBUG"), (GUARD_PAGES, "1"), (GUARD_PAGES, "3")] {
        for (program, names) in [("contract.c", C_CASES), ("operators.cpp", CPP_CASES)] {
            names.iter().for_each(|name| drop(Case::new(program, name).envs(&[setting]).passes()));
        }
    }
}

#[test]
fn the_mallocx_family_holds_in_every_header_mode_and_under_the_guard() {
    for setting in [(HEADER_MODE, "LIGHT"), (HEADER_MODE, "OFF"), (PROFILE, "DEBUG")] {
        for name in MALLOCX_CASES {
            Case::new("mallocx.c", name).envs(&[setting]).passes();
        }
    }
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
