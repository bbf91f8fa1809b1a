//! Confirms from the loader's own log which library serves `malloc`.
//!
//! A preload can fail with the program none the wiser: the loader skips a library that it cannot
//! use, a program's own `malloc` wins over it, and a script may reset `LD_PRELOAD`.

use super::arm::Arm;
use super::scratch;
use anyhow::Result;
use std::collections::BTreeSet;
use std::fs;

/// A program, and an object that its `malloc` was bound to.
type Served = (String, String);

/// The functions besides `malloc` that make or take a block. glibc's `reallocarray` calls
/// `realloc`, and the C++ operators call these.
const FAMILY: [&str; 9] = [
    "free",
    "calloc",
    "realloc",
    "posix_memalign",
    "aligned_alloc",
    "memalign",
    "valloc",
    "pvalloc",
    "malloc_usable_size",
];

type Environment = [(String, String)];

/// Calls `run` with `arm`'s environment and the loader's log turned on. Returns what is wrong,
/// or else, if the arm's library served every program's `malloc`, the functions that it lacks.
pub fn check<T>(
    arm: &Arm,
    mut run: impl FnMut(&Environment) -> Result<T>,
) -> Result<Result<Vec<String>, String>> {
    let mut environment = arm.environment();
    let logs = logged(&environment, &mut run)?;
    let all_servers = |logs: &[String]| logs.iter().flat_map(|log| servers(log)).collect();
    let mut served: BTreeSet<_> = all_servers(&logs);
    if served.iter().any(|(program, server)| program == server) {
        // That may be a stub which was never called. Binding at once shows where it leads, but is
        // not the first try, because it stops a program that has an unresolved symbol.
        environment.push(("LD_BIND_NOW".into(), "1".into()));
        served = logged(&environment, &mut run).map_or(served, |logs| all_servers(&logs));
    }
    if served.is_empty() {
        return Ok(Err("the dynamic loader bound no program's malloc".into()));
    }
    let library = arm.library.as_ref();
    let is_expected =
        |server: &str| library.map_or(server.ends_with("/libc.so.6"), |path| path == server);
    let finding = served.iter().find_map(|(program, server)| {
        if server == program {
            return Some(format!("{program} uses a malloc of its own"));
        }
        (!is_expected(server)).then(|| format!("{program} takes malloc from {server}"))
    });
    // A program may only hold a stub, and the library may look up the C library's own functions.
    let is_program = |object| served.iter().any(|(program, _)| program == object);
    let unserved: BTreeSet<_> = logs
        .iter()
        .flat_map(|log| log.lines().filter_map(binding))
        .filter(|(user, server, _)| !is_expected(user) && !is_expected(server))
        .filter(|&(_, server, symbol)| FAMILY.contains(&symbol) && !is_program(server))
        .map(|(_, _, symbol)| symbol.to_owned())
        .collect();
    Ok(finding.map_or(Ok(Vec::from_iter(unserved)), Err))
}

/// The log of each process.
fn logged<T>(
    environment: &Environment,
    run: impl FnOnce(&Environment) -> Result<T>,
) -> Result<Vec<String>> {
    let logs = scratch::directory()?;
    let prefix = logs.child("bindings").display().to_string();
    let logging = [("LD_DEBUG".into(), "bindings".into()), ("LD_DEBUG_OUTPUT".into(), prefix)];
    run(&[environment, &logging].concat())?;
    let files = fs::read_dir(logs.path())?;
    files.map(|file| Ok(String::from_utf8_lossy(&fs::read(file?.path())?).into())).collect()
}

/// The bindings of the programs in one process's log.
///
/// Since glibc 2.32 the loader looks `malloc` up in the name of every program, even one that never
/// calls it. A program without PIE that takes the function's address is then bound to its own
/// stub. The stub is bound to the real function earlier or later, and that binding counts.
fn servers(log: &str) -> Vec<Served> {
    let started = log.lines().filter_map(|line| line.split_once("\ttransferring control: "));
    let programs: BTreeSet<_> = started.map(|(_, program)| program).collect();
    let bindings: BTreeSet<_> = log
        .lines()
        .filter_map(binding)
        .filter(|&(user, _, symbol)| symbol == "malloc" && programs.contains(user))
        .map(|(user, server, _)| (user, server))
        .collect();
    let has_stub = |program| bindings.iter().any(|&(user, to)| user == program && to != program);
    let real =
        bindings.iter().filter(|&&(program, server)| program != server || !has_stub(program));
    real.map(|&(program, server)| (program.into(), server.into())).collect()
}

/// Reads ``PID: binding file USER [0] to SERVER [0]: normal symbol `SYMBOL' [VERSION]``.
fn binding(line: &str) -> Option<(&str, &str, &str)> {
    let (objects, symbol) = line.split_once(" [0]: normal symbol `")?;
    let (user, server) = objects.split_once("\tbinding file ")?.1.split_once(" [0] to ")?;
    Some((user, server, symbol.split_once('\'')?.0))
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
        let reversed: Vec<_> = log.lines().rev().collect();
        for log in [log, &reversed.join("\n")] {
            assert_eq!(servers(log), [("python3".into(), "/a.so".into())]);
        }
    }
}
