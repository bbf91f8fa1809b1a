//! Calls that come before hakmem's constructor.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::harness::settings::{HOTCOLD, STATS};
use crate::harness::{Case, build, variant};

/// The case, with `preloads`, so that its early part runs before hakmem's constructor.
pub fn before_the_constructor(case: Case, preloads: &[&Path]) -> Case {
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
