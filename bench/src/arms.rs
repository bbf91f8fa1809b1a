//! The allocators that take part, by the names that the tables use.

use serde::{Deserialize, Serialize};
use std::path::Path;

pub const GLIBC: &str = "glibc";
pub const MIMALLOC: &str = "mimalloc";
pub const HAKMEM: &str = "hakmem";
/// The `malloc` that does nothing, on which only Mixed can run.
pub const FLOOR: &str = "floor";
/// The rivals with their default settings.
pub const RIVALS: [&str; 5] = [GLIBC, MIMALLOC, "snmalloc", "jemalloc", "tcmalloc"];
pub const PROFILES: [&str; 4] = ["FAST", "LEAN", "SERVER", "DEBUG"];

/// Rivals set for speed or for memory, each named `RIVAL-fast` or `RIVAL-lean`.
pub const TUNED: [(&str, &str, &str); 4] = [
    (
        "jemalloc-fast",
        "MALLOC_CONF",
        "thp:always,metadata_thp:auto,background_thread:true,tcache_max:131072",
    ),
    ("jemalloc-lean", "MALLOC_CONF", "background_thread:true,dirty_decay_ms:5000"),
    ("mimalloc-lean", "MIMALLOC_PURGE_DELAY", "0"),
    ("tcmalloc-lean", "TCMALLOC_AGGRESSIVE_DECOMMIT", "true"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Rival,
    /// Gets ratios against the rivals.
    Candidate,
    /// Runs on a few rows, for a table of its own.
    Extra,
}

#[derive(Clone, Debug)]
pub struct Arm {
    pub name: String,
    pub role: Role,
    /// What `hakmem compare --arm` takes.
    pub specification: String,
    pub setting: Option<(&'static str, &'static str)>,
}

impl Arm {
    pub fn new(name: &str, role: Role, specification: &str) -> Self {
        Self { name: name.into(), role, specification: specification.into(), setting: None }
    }

    /// A name that the suite knows, in any case, or else anything that `hakmem compare` takes.
    pub fn named(text: &str, peers: &Path) -> Self {
        let text = text.trim();
        let is_meant = |name: &str| name.eq_ignore_ascii_case(text);
        if let Some(name) = RIVALS.into_iter().find(|name| is_meant(name)) {
            let library = peers.join(format!("{name}.so")).display().to_string();
            Self::new(name, Role::Rival, if name == GLIBC { GLIBC } else { &library })
        } else if let Some((name, variable, value)) = TUNED.into_iter().find(|it| is_meant(it.0)) {
            let rival = Self::named(name.split('-').next().unwrap_or(name), peers);
            Self { name: name.into(), setting: Some((variable, value)), ..rival }
        } else if let Some(name) = PROFILES.into_iter().find(|name| is_meant(name)) {
            Self::new(name, Role::Candidate, &format!("HAKMEM_PROFILE={name}"))
        } else {
            Self::new(if is_meant(HAKMEM) { HAKMEM } else { text }, Role::Candidate, text)
        }
    }

    /// Such a rival runs only where memory is the figure.
    pub fn is_lean(&self) -> bool {
        self.setting.is_some() && self.name.ends_with("-lean")
    }
}

pub fn usual() -> Vec<String> {
    RIVALS.into_iter().chain(TUNED.map(|tuned| tuned.0)).chain([HAKMEM]).map(String::from).collect()
}

/// The arm in a table's heading: a library without its folder.
pub fn heading(arm: &str) -> String {
    let name = Path::new(arm).file_name().unwrap_or_default();
    name.display().to_string().replace("HAKMEM_", "")
}
