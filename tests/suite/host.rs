//! hakmem survives whatever the program around it does.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::harness::settings::{HOTCOLD, PROFILE, STATS};
use crate::harness::{Case, KIB, MIB, build, variant};

cases!(const FORKS = "fork.c":
    fork_while_other_threads_allocate,
    fork_handlers_registered_after_ours_may_allocate,
    fork_while_other_threads_use_stdio,
    a_child_may_free_the_blocks_of_a_thread_that_vanished,
    fork_while_other_threads_use_popen,
    a_single_thread_may_fork_in_a_signal_handler,
    a_child_may_allocate_though_no_fork_handler_ran,
    fork_works_where_the_kernel_wipes_no_page,
);

/// The case, with `preloads`, so that its early part runs before hakmem's constructor.
fn before_the_constructor(case: Case, preloads: &[&Path]) -> Case {
    static FIRST: LazyLock<PathBuf> =
        LazyLock::new(|| variant::shared_object("first.c", "marked_first", &["-Wl,-z,initfirst"]));
    case.preloads(&[preloads, &[&FIRST]].concat())
}

fn first_call(name: &str) -> Case {
    before_the_constructor(Case::new("start_up.c", name), &[build::library()])
}

macro_rules! first_calls {
    ($($name:ident),+ $(,)?) => {
        const FIRST_CALLS: &[&str] = &[$(stringify!($name)),+];
        $(#[test]
        fn $name() {
            first_call(stringify!($name)).passes();
        })+
    };
}

first_calls!(
    first_call_from_preinit_array,
    first_call_from_the_loader,
    first_call_inside_atexit,
    first_call_inside_pthread_atfork,
    first_call_inside_setenv,
    first_call_after_40_pthread_keys,
);

cases!("teardown.c":
    calls_after_thread_destructors_leak_nothing,
    a_first_call_in_the_last_destructor_round_leaks_nothing,
    a_busy_thread_destructor_gets_a_cache,
);

cases!("limits.c":
    big_blocks_with_holes_need_few_mappings,
    calloc_clears_memory_that_was_locked,
    mlockall_succeeds_under_an_8_mib_limit,
    a_core_dump_has_no_large_unused_range,
    a_core_dump_shrinks_with_the_heap,
    a_shrinking_realloc_needs_no_memory,
    a_trim_gives_address_space_back,
    an_impossible_request_costs_no_cache,
);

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
fn fork_handlers_registered_before_ours_may_allocate() {
    let case = Case::new("fork.c", "fork_handlers_registered_before_ours_may_allocate");
    let case = before_the_constructor(case, &[build::library()]);
    case.passes();
    case.env(PROFILE, "DEBUG").passes();
}

#[test]
fn fork_handlers_before_ours_may_wait_for_threads_that_allocate() {
    for name in [
        "a_prepare_handler_may_wait_for_a_thread_that_allocates",
        "fork_handlers_may_start_and_join_threads",
    ] {
        before_the_constructor(Case::new("fork.c", name), &[build::library()]).passes();
    }
}

#[test]
fn a_destructor_may_fork() {
    Case::new("fork.c", "a_destructor_may_fork")
        .arg(build::shared_object("unloading.c").display())
        .passes();
}

#[test]
fn a_crash_handler_may_allocate_after_a_late_report() {
    let case = Case::new("teardown.c", "a_crash_handler_may_allocate_after_a_late_report");
    assert_eq!(case.env(PROFILE, "FAST").succeeds().figure("handled"), 1);
}

#[test]
fn fork_is_safe_in_the_debug_profile_too() {
    for name in FORKS {
        Case::new("fork.c", name).env(PROFILE, "DEBUG").passes();
    }
}

#[test]
fn settings_take_effect_however_early_the_first_call_is() {
    for name in FIRST_CALLS {
        let case = first_call(name).envs(&[(HOTCOLD, "0"), (STATS, "json")]);
        let paths = &case.succeeds().json_report()["free_paths"];
        assert_ne!(paths["monolithic"], 0, "{name}: {paths}");
        assert_eq!(paths["direct"], 0, "{name}: {paths}");
    }
}

#[test]
fn a_second_preload_may_allocate_inside_mmap_open_and_getenv() {
    let (hakmem, wrapper) = (build::library(), &*build::shared_object("wrapper.c"));
    for order in [[hakmem, wrapper], [wrapper, hakmem]] {
        Case::new("start_up.c", "plain_start").preloads(&order).passes();
        before_the_constructor(first_call("first_call_from_preinit_array"), &order).passes();
    }
}

fn with_plugin(name: &str) -> Case {
    Case::new("libraries.c", name).arg(build::shared_object("plugin.c").display())
}

#[test]
fn libraries_with_tls_come_and_go() {
    with_plugin("libraries_with_tls_come_and_go").passes();
}

#[test]
fn blocks_of_glibc_go_back_to_glibc() {
    with_plugin("blocks_of_glibc_go_back_to_glibc").passes();
}

#[test]
fn fork_while_another_thread_frees_blocks_of_glibc() {
    with_plugin("fork_while_another_thread_frees_blocks_of_glibc").passes();
}

#[test]
fn stack_and_static_addresses_do_not_go_to_glibc() {
    for place in ["stack", "static"] {
        let case = with_plugin("free_of_a_non_block_while_glibc_has_blocks");
        let outcome = case.arg(place).aborts();
        let line = format!("invalid pointer at {:#x}", outcome.figure("address"));
        assert_eq!(outcome.messages(), [line]);
    }
}

#[test]
fn the_allocator_itself_comes_and_goes() {
    let case = Case::new("libraries.c", "the_allocator_itself_comes_and_goes");
    case.arg(build::library().display()).on_glibc().passes();
}

#[test]
fn calls_work_after_exit_has_begun() {
    let case = Case::new("teardown.c", "calls_after_exit_has_begun");
    assert_eq!(case.passes().figure("flushed"), 1);
    assert_eq!(case.env(STATS, "json").succeeds().figure("flushed"), 1);
}

#[test]
fn pages_may_be_16_or_64_kib() {
    for page in [16 * KIB, 64 * KIB] {
        Case::new("page_size.c", "big_pages").arg(page).passes();
    }
}

/// One process runs out of memory with each size in turn, so each must recover from the last.
fn delivers_70_percent_of_glibc(name: &str, resource: &str) {
    let sizes = [100, 40 * MIB, 5000, MIB, 1000, 9 * MIB, 100 * KIB, 24];
    for (limit, sizes) in [(64 * MIB, &sizes[..]), (256 * MIB, &sizes[1..7])] {
        let case = Case::new("limits.c", name).arg(resource).arg(limit);
        let case = sizes.iter().fold(case, Case::arg).arg(0);
        let (ours, glibc) = (case.passes(), case.on_glibc().passes());
        for size in sizes.iter().map(usize::to_string) {
            let (got, wanted) = (ours.figure(&size), glibc.figure(&size) * 7 / 10);
            assert!(got >= wanted.max(1), "size {size}: under {wanted}\n{ours}");
        }
    }
}

#[test]
fn an_address_space_limit_leaves_70_percent_of_what_glibc_delivers() {
    delivers_70_percent_of_glibc("limited_from_the_start", "AS");
}

#[test]
fn a_data_limit_leaves_70_percent_of_what_glibc_delivers() {
    delivers_70_percent_of_glibc("limited_from_the_start", "DATA");
}

#[test]
fn an_address_space_limit_may_be_lowered_while_running() {
    delivers_70_percent_of_glibc("limited_while_running", "AS");
}

#[test]
fn a_data_limit_may_be_lowered_while_running() {
    delivers_70_percent_of_glibc("limited_while_running", "DATA");
}
