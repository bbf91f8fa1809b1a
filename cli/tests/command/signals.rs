//! A comparison that is told to end.

use crate::sandbox::{Ran, Sandbox};
use hakmem_cli::report::Report;
use std::os::unix::process::{CommandExt, ExitStatusExt};

/// Races two arms. The `nth` run starts a child in a session of its own, and then does `action`,
/// in which `$COMPARE` is the command's process.
fn race(sandbox: &Sandbox, nth: usize, action: &str) -> Ran {
    let script = format!(
        "echo >> runs; test $(wc -l < runs) = {nth} || exit 0
        setsid sh -c 'sleep 60 & echo $! $$ $PPID > pids; echo > started; wait' &
        read started < started; {action}; sleep 60"
    );
    sandbox.write("script", script);
    let compare = "hakmem compare --arm glibc --arm hakmem --json report -- sh script";
    let line = format!(
        "ulimit -c 0; rm -f runs; mkdir -p tmp; test -p started || mkfifo started
        TMPDIR=$PWD/tmp COMPARE=$$ exec env --default-signal {compare}"
    );
    Ran::from(sandbox.command(&line).process_group(0).output().unwrap())
}

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    let alive = "for pid in $(cat pids); do test -d /proc/$pid && echo $pid; done; ls tmp";
    assert_eq!(sandbox.shell(alive).stdout, "");
}

fn counts(sandbox: &Sandbox) -> Vec<Option<usize>> {
    let report: Report = serde_json::from_str(&sandbox.read("report")).unwrap();
    assert!(report.arms.iter().all(|arm| arm.failure.is_none()));
    report.arms.iter().map(|arm| Some(arm.measured.as_ref()?.samples.len())).collect()
}

#[test]
fn any_fatal_signal_ends_the_program_and_the_runs_so_far_are_reported() {
    use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGXCPU};
    let sandbox = Sandbox::new();
    for signal in [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGALRM, SIGXCPU, libc::SIGRTMAX()] {
        let ran = race(&sandbox, 13, &format!("kill -{signal} $COMPARE"));
        assert_nothing_is_left(&sandbox);
        assert_eq!(ran.output.status.signal(), Some(signal));
        ran.prints("2 to 3 runs of each arm").prints("Interrupted");
        assert_eq!(counts(&sandbox), [Some(3), Some(2)]);
    }
}

#[test]
fn a_signal_to_the_whole_group_fails_no_arm() {
    let sandbox = Sandbox::new();
    for name in ["INT", "TERM"] {
        race(&sandbox, 7, &format!("kill -{name} 0")).prints("glibc has one counted run, of ");
        assert_nothing_is_left(&sandbox);
        assert_eq!(counts(&sandbox), [None, None]);
    }
}

#[test]
fn the_program_may_clean_up_and_is_killed_if_it_stays() {
    let sandbox = Sandbox::new();
    let stay = "trap 'echo > told' TERM; kill $COMPARE; while :; do sleep 60 & wait; done";
    race(&sandbox, 1, stay).prints("glibc has no counted run");
    assert_nothing_is_left(&sandbox);
    assert!(sandbox.path("told").exists());
}

#[test]
fn the_program_does_not_outlive_a_command_that_is_killed() {
    let sandbox = Sandbox::new();
    race(&sandbox, 2, "kill -KILL $COMPARE");
    sandbox.shell("for pid in $(cat pids); do timeout 5 tail -s .01 --pid $pid -f /dev/null; done");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let compare = "env --ignore-signal=HUP,INT,CHLD hakmem compare --runs 2 --arm glibc";
    let program = "sh -c 'kill -HUP $COMPARE; kill -INT $COMPARE'";
    Sandbox::bare().shell(&format!("COMPARE=$$ exec {compare} -- {program}")).exits(0);
}

#[test]
fn the_program_starts_with_no_signal_blocked_and_no_stray_descriptor() {
    let sandbox = Sandbox::bare();
    let compare = "echo | hakmem compare --runs 2 --arm glibc --skip-load-check --";
    sandbox.shell(&format!("{compare} grep -q '^SigBlk:.0*$' /proc/self/status")).exits(0);
    let list = "sh -c 'ls /proc/self/fd | xargs >> open'";
    sandbox.shell(&format!("{list}; {compare} {list}; uniq open | wc -l")).prints("\n1\n");
}
