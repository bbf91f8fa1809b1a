//! The names of hakmem's variables, and every combination of those that choose a code path.

use itertools::Itertools;

pub const HOTCOLD: &str = "HAKMEM_FREE_TINY_FAST_HOTCOLD";
pub const C7_ULTRA: &str = "HAKMEM_TINY_C7_ULTRA_ENABLED";
pub const LARSON_FIX: &str = "HAKMEM_TINY_LARSON_FIX";
pub const HOTFULL: &str = "HAKMEM_TINY_HEADER_HOTFULL";
pub const HEADER_MODE: &str = "HAKMEM_TINY_HEADER_MODE";
pub const GUARD: &str = "HAKMEM_TINY_GUARD";
pub const GUARD_PAGES: &str = "HAKMEM_GUARD_PAGES";
pub const STATS: &str = "HAKMEM_STATS";
pub const ON_MISUSE: &str = "HAKMEM_ON_MISUSE";
pub const VERBOSE: &str = "HAKMEM_VERBOSE";
pub const PROFILE: &str = "HAKMEM_PROFILE";
pub const PURGE: &str = "HAKMEM_PURGE";
pub const HUGE_PAGES: &str = "HAKMEM_HUGE_PAGES";
pub const BACKGROUND: &str = "HAKMEM_BACKGROUND";
pub const SOFT_LIMIT: &str = "HAKMEM_SOFT_LIMIT";
pub const HARD_LIMIT: &str = "HAKMEM_HARD_LIMIT";

pub type Setting = (&'static str, &'static str);

/// All 96 combinations of the path switches.
pub fn combinations() -> impl Iterator<Item = Vec<Setting>> {
    [HOTCOLD, C7_ULTRA, LARSON_FIX, HOTFULL, GUARD]
        .map(|name| vec![(name, "0"), (name, "1")])
        .into_iter()
        .chain([["FULL", "LIGHT", "OFF"].map(|it| (HEADER_MODE, it)).into()])
        .multi_cartesian_product()
}

/// The combinations that include all of `required`.
pub fn combinations_with(required: &[Setting]) -> impl Iterator<Item = Vec<Setting>> {
    combinations().filter(|settings| required.iter().all(|it| settings.contains(it)))
}
