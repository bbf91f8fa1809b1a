//! From the text of an `--arm` to a library and its settings.

use crate::library::{self, RIVALS};
use anyhow::{Context, Result, bail, ensure};
use regex_lite::Regex;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

const SETTING_PREFIX: &str = "HAKMEM_";
/// Names that start with these may be typed in any letter case.
const ALLOCATORS_PREFIXES: [&str; 5] =
    [SETTING_PREFIX, "MALLOC_", "MIMALLOC_", "TCMALLOC_", "GLIBC_"];

type Settings = BTreeMap<String, String>;

pub struct Arm {
    pub name: String,
    /// The entry for `LD_PRELOAD`; `None` for glibc.
    pub library: Option<String>,
    pub settings: Settings,
}

impl Arm {
    /// What the arm adds to its program's environment.
    pub fn environment(&self) -> Vec<(String, String)> {
        // The benchmarks refuse to report under any malloc but the one named here.
        let expected = ("BENCH_ALLOCATOR".into(), self.library.clone().unwrap_or("glibc".into()));
        let preload = self.library.clone().map(|library| ("LD_PRELOAD".into(), library));
        self.settings.clone().into_iter().chain(preload).chain([expected]).collect()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let file = |arm: &Self| arm.library.as_ref().map(|path| std::fs::canonicalize(path).ok());
        file(self) == file(other) && self.settings == other.settings
    }
}

/// The variables that this process has and that would make arms unequal.
pub fn stray_variables() -> impl Iterator<Item = OsString> {
    std::env::vars_os().map(|(name, _)| name).filter(|name| {
        name == "LD_PRELOAD" || name.as_encoded_bytes().starts_with(SETTING_PREFIX.as_bytes())
    })
}

/// A command that inherits none of the stray variables.
pub fn clean_command(program: &str) -> Command {
    let mut command = Command::new(program);
    for name in stray_variables() {
        command.env_remove(name);
    }
    command
}

/// The arms that `texts` name, or the default field if there are none.
pub fn resolve(texts: &[String], hakmem: &library::Hakmem) -> Result<Vec<Arm>> {
    let texts: Vec<&str> = if texts.is_empty() {
        let rivals = RIVALS.map(|(name, _)| name).into_iter();
        let installed = rivals.filter(|name| library::find_rival(name).is_some());
        ["glibc", "hakmem"].into_iter().chain(installed).collect()
    } else {
        texts.iter().map(|text| text.trim()).collect()
    };
    let mut arms = Vec::new();
    let mut uses = BTreeMap::new();
    for text in texts {
        let mut arm = parse(text, hakmem).with_context(|| format!("arm '{text}'"))?;
        let count = uses.entry(arm.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            arm.name += &format!(" ({count})");
        }
        arms.push(arm);
    }
    Ok(arms)
}

fn parse(text: &str, hakmem: &library::Hakmem) -> Result<Arm> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(^|[,\s])[,\s]*\w+\s*=").expect("the pattern is valid"));
    let (allocator, variables) =
        text.split_at(VARIABLE.find(text).map_or(text.len(), |it| it.start()));
    let settings = parse_settings(variables)?;
    let is_implied = allocator.is_empty() && !settings.is_empty();
    let (name, library) = find_allocator(if is_implied { "hakmem" } else { allocator }, hakmem)?;
    let library = library.map(|file| library::preload_entry(&file)).transpose()?;
    let pairs = settings.iter().map(|(name, value)| format!("{name}={value}"));
    let name = Vec::from_iter((!is_implied).then_some(name).into_iter().chain(pairs)).join(",");
    let arm = Arm { name, library, settings };
    if arm.settings.keys().any(|name| name.starts_with(SETTING_PREFIX)) {
        check_settings(&arm)?;
    }
    Ok(arm)
}

/// Its name, and its library unless it is glibc.
fn find_allocator(text: &str, hakmem: &library::Hakmem) -> Result<(String, Option<PathBuf>)> {
    let word = text.to_lowercase();
    if text.contains('/') || text.contains(".so") {
        Ok((text.into(), Some(text.into())))
    } else if word == "glibc" {
        Ok((word, None))
    } else if word == "hakmem" {
        Ok((word, Some(hakmem.find()?)))
    } else if let Some(rival) = library::find_rival(&word) {
        Ok((word, Some(rival)))
    } else if RIVALS.iter().any(|(name, _)| *name == word) {
        bail!("not installed; build it with scripts/peers.sh, or give the path of its .so")
    } else {
        let rivals = RIVALS.map(|(name, _)| name).join(", ");
        bail!("expected glibc, hakmem, {rivals}, the path of a .so, or NAME=VALUE")
    }
}

/// Reads `NAME=VALUE` pairs that commas or spaces separate. Values of other variables than hakmem's
/// may hold `=`, and a piece with none goes on with such a value, as in jemalloc's lists.
fn parse_settings(text: &str) -> Result<Settings> {
    let tight = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let pieces = tight.split(|c: char| c == ',' || c.is_whitespace());
    let mut pairs: Vec<(String, String)> = Vec::new();
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        let is_ours = |name: &str| name.to_uppercase().starts_with(SETTING_PREFIX);
        match (piece.split_once('='), pairs.last_mut()) {
            (Some((name, value)), _)
                if !(name.is_empty() || is_ours(name) && value.contains('=')) =>
            {
                let upper = name.to_uppercase();
                let is_known = ALLOCATORS_PREFIXES.iter().any(|it| upper.starts_with(it));
                pairs.push((if is_known { upper } else { name.into() }, value.into()));
            }
            (None, Some((name, value))) if !is_ours(name) && !is_ours(piece) => {
                *value += &format!(",{piece}")
            }
            _ => bail!("'{piece}' is not NAME=VALUE"),
        }
    }
    let mut settings = Settings::new();
    for (name, value) in pairs {
        ensure!(name != "LD_PRELOAD", "name the library first, in place of LD_PRELOAD");
        ensure!(settings.insert(name.clone(), value).is_none(), "{name} is set twice");
    }
    Ok(settings)
}

/// A mistyped setting would race the defaults against themselves, so ask the library what it
/// makes of these. Under `HAKMEM_VERBOSE` it lists every variable that it reads.
fn check_settings(arm: &Arm) -> Result<()> {
    const VERBOSE: &str = "HAKMEM_VERBOSE";
    let probe = clean_command("/proc/self/exe")
        .arg("--version")
        .envs(arm.environment())
        // Or the probe would leave a profile among the program's own, even for the signal alone.
        .env("HAKMEM_HEAP_PROFILE", "off")
        .env(VERBOSE, "1")
        .output();
    let said = String::from_utf8_lossy(&probe?.stderr).into_owned();
    let lines = || said.lines().filter_map(|line| line.strip_prefix("hakmem: "));
    if let Some(complaint) = lines().find(|line| line.contains(" is not valid")) {
        bail!("{complaint}");
    }
    let known: Vec<_> = lines().filter_map(|line| Some(line.split_once('=')?.0)).collect();
    ensure!(!known.is_empty(), "the library did not list its settings; is it hakmem?");
    for name in
        arm.settings.keys().filter(|name| name.starts_with(SETTING_PREFIX) && *name != VERBOSE)
    {
        ensure!(known.contains(&&**name), "unknown setting {name}; known: {}", known.join(", "));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_as_people_type_them() {
        let expected =
            [("HAKMEM_A", "1"), ("HAKMEM_B", "/tmp/x")].map(|(n, v)| (n.into(), v.into()));
        for text in [
            "HAKMEM_A=1,HAKMEM_B=/tmp/x",
            "HAKMEM_B=/tmp/x HAKMEM_A=1",
            " hakmem_a = 1 , HAKMEM_B=/tmp/x,",
        ] {
            assert_eq!(parse_settings(text).unwrap(), expected.clone().into(), "{text}");
        }
    }

    #[test]
    fn malformed_settings_are_refused_with_the_cause() {
        for (text, cause) in [
            ("HAKMEM_A=1,HAKMEM_B", "'HAKMEM_B' is not NAME=VALUE"),
            ("HAKMEM_A= HAKMEM_B=1", "is not NAME=VALUE"),
            ("LD_PRELOAD=x.so", "name the library first"),
            ("HAKMEM_A=1 HAKMEM_A=0", "set twice"),
        ] {
            assert!(parse_settings(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
