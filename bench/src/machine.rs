//! The hardware and the versions behind a run's figures.

use crate::suite::{PROGRAMS, installed};
use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

/// The packages that `scripts/peers.sh` unpacks or installs, and the rivals inside them.
const PEER_PACKAGES: [(&str, &str); 4] = [
    ("mimalloc", "libmimalloc-sys"),
    ("snmalloc", "snmalloc-sys"),
    ("jemalloc", "tikv-jemalloc-sys"),
    ("tcmalloc", "gperftools"),
];

pub fn output_of(program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<String> {
    let name = program.as_ref().display();
    let output = Command::new(&program).args(arguments).env("LC_ALL", "C").output();
    let output = output.with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed ({})", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// The pattern's first group, or "unknown": a missing fact is no reason to lose a run.
fn extract(text: &str, pattern: &str) -> String {
    let pattern = Regex::new(pattern).expect("the patterns are constants");
    pattern.captures(text).map_or("unknown".into(), |found| found[1].into())
}

fn version_of(program: impl AsRef<OsStr>, option: &str) -> Result<String> {
    Ok(extract(&output_of(program, &[option])?, r"(\d+(\.\d+)+)"))
}

fn file_names(folders: &[&Path]) -> Result<String> {
    let mut names = String::new();
    for folder in folders {
        for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
            names += &format!("{}\n", entry?.file_name().display());
        }
    }
    Ok(names)
}

fn hardware() -> Result<Vec<(&'static str, String)>> {
    let lscpu = output_of("lscpu", &[])?;
    let cpu = |field: &str| extract(&lscpu, &format!(r"(?m)^\s*{field}:\s*(.+)"));
    let file = |path, pattern| extract(&fs::read_to_string(path).unwrap_or_default(), pattern);
    let [name, family, model] = ["Model name", "CPU family", "Model"].map(cpu);
    Ok(vec![
        ("processor", format!("{name}, family {family}, model {model}")),
        ("cores", std::thread::available_parallelism()?.to_string()),
        ("L3 cache", cpu("L3(?: cache)?")),
        ("hypervisor", cpu("Hypervisor vendor")),
        ("memory", file("/proc/meminfo", r"MemTotal:\s*(.+)")),
        ("system", file("/etc/os-release", r#"PRETTY_NAME="(.+)""#)),
        ("kernel", version_of("uname", "-r")?),
        (
            "transparent huge pages",
            file("/sys/kernel/mm/transparent_hugepage/enabled", r"\[(.+)\]"),
        ),
    ])
}

/// Fails if one of the real programs is not installed, before any time has gone into measuring.
pub fn describe(root: &Path, peers: &Path) -> Result<Vec<(String, String)>> {
    let mut facts = hardware()?;
    let version = version_of(root.join("target/release/hakmem"), "--version")?;
    let commit =
        output_of("git", &["-C", &root.to_string_lossy(), "describe", "--always", "--dirty"]);
    facts.push(("hakmem", format!("{version} {}", commit.unwrap_or_default())));
    facts.push(("rustc", version_of("rustc", "--version")?));
    facts.push(("glibc", version_of("getconf", "GNU_LIBC_VERSION")?));
    let packages = file_names(&[peers, &peers.join("conda/conda-meta")])?;
    let rivals = PEER_PACKAGES.map(|(rival, package)| {
        let version = extract(&packages, &format!(r"(?m)^{package}-(\d+(\.\d+)+(\+[\d.]+)?)"));
        (rival, format!("from {package} {version}"))
    });
    facts.extend(rivals);
    let programs = PROGRAMS.map(|(_, program, ..)| program).into_iter().chain(["redis-server"]);
    for program in BTreeSet::from_iter(programs) {
        let option = if program.starts_with("lua") { "-v" } else { "--version" };
        facts.push((program, version_of(installed(program), option)?));
    }
    for package in ["pandas", "flask", "waitress"] {
        let script = format!("import importlib.metadata as m; print(m.version('{package}'))");
        let version = output_of(installed("python3"), &["-c", &script]);
        facts.push((package, version.with_context(|| format!("python3-{package} is missing"))?));
    }
    Ok(facts.into_iter().map(|(name, value)| (name.into(), value)).collect())
}
