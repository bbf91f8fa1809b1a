//! The allocators that take part, by the names that the tables use.

use std::path::Path;

pub const GLIBC: &str = "glibc";
pub const MIMALLOC: &str = "mimalloc";
pub const RIVALS: [&str; 5] = [GLIBC, MIMALLOC, "snmalloc", "jemalloc", "tcmalloc"];
pub const HAKMEM: &str = "hakmem";
pub const FAST: &str = "FAST";
/// The `malloc` that does nothing, on which only Mixed can run.
pub const FLOOR: &str = "floor";

pub fn all() -> Vec<String> {
    let names = RIVALS.into_iter().chain([HAKMEM, FAST]);
    names.map(String::from).collect()
}

/// A known name in its usual spelling; any other arm as it was typed.
pub fn canonical(arm: &str) -> String {
    let arm = arm.trim();
    let known = all().into_iter().find(|name| name.eq_ignore_ascii_case(arm));
    known.unwrap_or_else(|| arm.into())
}

/// The arm in a table's heading: a library without its folder.
pub fn heading(arm: &str) -> String {
    let name = Path::new(arm).file_name().unwrap_or_default();
    name.display().to_string().replace("HAKMEM_", "")
}

/// Every arm that is no rival is a candidate, and gets ratios against the rivals.
pub fn is_rival(arm: &str) -> bool {
    RIVALS.contains(&arm)
}

/// What `hakmem compare --arm` takes for this arm.
pub fn specification(arm: &str, built: &Path, peers: &Path) -> String {
    let library = |folder: &Path| folder.join(format!("{arm}.so")).display().to_string();
    match arm {
        FAST => "HAKMEM_PROFILE=FAST".into(),
        FLOOR => library(built),
        _ if is_rival(arm) && arm != GLIBC => library(peers),
        _ => arm.into(),
    }
}
