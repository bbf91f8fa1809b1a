//! Confirms from the loader's own log which library serves `malloc`.
//!
//! A preload can fail with the program none the wiser: the loader skips a library that it cannot
//! use, a program's own `malloc` wins over it, and a script may reset `LD_PRELOAD`.

use anyhow::{Result, bail, ensure};
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

/// The variables that make each process log its symbol bindings to a file in `directory`.
pub fn environment(directory: &Path) -> [(String, String); 2] {
    let prefix = directory.join("bindings").display().to_string();
    [("LD_DEBUG".into(), "bindings".into()), ("LD_DEBUG_OUTPUT".into(), prefix)]
}

/// Fails unless `library`, or glibc for `None`, served every program that left a log.
pub fn confirm(directory: &Path, library: Option<&str>) -> Result<()> {
    let mut served = BTreeSet::new();
    for log in fs::read_dir(directory)? {
        served.extend(servers(&String::from_utf8_lossy(&fs::read(log?.path())?)));
    }
    ensure!(!served.is_empty(), "the dynamic loader bound no program's malloc");
    for (program, server) in served {
        if server == program {
            bail!("{program} uses a malloc of its own");
        }
        let is_expected = library.map_or(server.ends_with("/libc.so.6"), |path| path == server);
        ensure!(is_expected, "{program} takes malloc from {server}");
    }
    Ok(())
}

/// Each program in one process's log, with the object that its `malloc` was bound to.
///
/// Since glibc 2.32 the loader looks `malloc` up in the name of every program, even one that never
/// calls it. The last binding counts: a program without PIE that takes the function's address is
/// bound first to its own stub, and to the real function when the stub is called.
fn servers(log: &str) -> Vec<(String, String)> {
    let bindings: HashMap<_, _> = log.lines().filter_map(malloc_binding).collect();
    let started = log.lines().filter_map(|line| line.split_once("\ttransferring control: "));
    let served =
        |(_, program)| Some((String::from(program), String::from(*bindings.get(program)?)));
    started.filter_map(served).collect()
}

/// Reads ``PID: binding file USER [0] to SERVER [0]: normal symbol `malloc' [VERSION]``.
fn malloc_binding(line: &str) -> Option<(&str, &str)> {
    let (objects, _) = line.split_once(" [0]: normal symbol `malloc'")?;
    objects.split_once("\tbinding file ")?.1.split_once(" [0] to ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_s_stub_is_followed_to_the_real_malloc() {
        let log = "\
  7:\tbinding file /lib/libc.so.6 [0] to python3 [0]: normal symbol `malloc' [GLIBC_2.2.5]
  7:\tbinding file python3 [0] to python3 [0]: normal symbol `malloc' [GLIBC_2.2.5]
  7:\ttransferring control: python3
  7:\tbinding file python3 [0] to /a.so [0]: normal symbol `malloc' [GLIBC_2.2.5]
  7:\tbinding file python3 [0] to /lib/libc.so.6 [0]: normal symbol `malloc_trim'
  7:\tbinding file plugin.so [0] to /lib/libc.so.6 [0]: normal symbol `malloc'
";
        assert_eq!(servers(log), [("python3".into(), "/a.so".into())]);
    }
}
