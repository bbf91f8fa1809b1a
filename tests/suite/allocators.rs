//! Programs that come with another allocator. Preloading it after hakmem gives the order of a link.

use std::path::Path;

use crate::harness::{Case, build, variant};

const JEMALLOC: &str = "libjemalloc.so";
const MIMALLOC: &str = "libmimalloc.so";
const TCMALLOC: &str = "libtcmalloc_minimal.so";
const ALL: [&str; 3] = [JEMALLOC, MIMALLOC, TCMALLOC];

fn beside(other: &str, source: &str, name: &str) -> Case {
    Case::new(source, name).preloads(&[build::library(), Path::new(other)])
}

fn passes_beside(others: &[&str], source: &str, name: &str) {
    for other in others {
        for bind_now in ["", "1"] {
            beside(other, source, name).env("LD_BIND_NOW", bind_now).passes();
        }
    }
}

macro_rules! cases_beside {
    ($($others:expr, $source:literal: $($name:ident),+;)+) => {$($(
        #[test]
        fn $name() {
            passes_beside(&$others, $source, stringify!($name));
        }
    )+)+};
}

cases_beside! {
    ALL, "allocators.c": the_standard_functions_take_its_blocks;
    [MIMALLOC, TCMALLOC], "allocators.c": its_functions_take_the_blocks_of_malloc;
    [MIMALLOC], "allocators.c": mimalloc_resizes_the_blocks_of_malloc_by_its_own_rules;
    [JEMALLOC], "allocators.c":
        a_block_for_an_arena_comes_from_that_arena,
        jemalloc_does_not_count_the_blocks_of_malloc;
    ALL, "operators.cpp":
        new_and_malloc_share_the_heap,
        failed_new_loops_through_the_handler_then_throws,
        failed_nothrow_new_returns_null;
    ALL, "replaced_operators.cpp": replaced_new_and_delete_get_all_the_other_forms;
}

/// jemalloc has too much thread-local data to be opened later.
#[test]
fn an_allocator_that_is_opened_later_gets_its_blocks_back() {
    for (other, function) in [(MIMALLOC, "mi_malloc"), (TCMALLOC, "tc_malloc")] {
        let case =
            Case::new("allocators.c", "an_allocator_that_is_opened_later_gets_its_blocks_back");
        case.arg(other).arg(function).passes();
    }
}

#[test]
fn wild_and_double_frees_still_stop() {
    for other in ALL {
        for kind in ["stack", "static", "mapping", "freed"] {
            let outcome = beside(other, "allocators.c", "a_wild_free").arg(kind).aborts();
            let fault = if kind == "freed" { "double free" } else { "invalid pointer" };
            assert_eq!(
                outcome.messages(),
                [format!("{fault} at {:#x}", outcome.figure("address"))]
            );
        }
    }
}

#[test]
fn names_that_the_first_allocator_lacks_use_its_heap() {
    // It takes the place of glibc's malloc, also in the name that the case looks for.
    let first = variant::shared_object("first_allocator.c", "in_place_of_libc", &["-fno-builtin"]);
    let case = Case::new("mallocx.c", "names_that_the_first_allocator_lacks_use_its_heap");
    case.on_glibc().preloads(&[&first, build::library()]).passes();
}
