//! Standard streams that are pipes, files, sockets or closed.

use crate::sandbox::Sandbox;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

const COMPARE: &str = "hakmem compare --runs 2 --arm glibc --arm hakmem";

/// Runs `line` with `@` for a comparison, in which each of the ten runs must get `expected`.
#[track_caller]
fn assert_each_run_reads(line: &str, reader: &str, expected: &str) {
    let sandbox = Sandbox::new();
    let line = line.replace('@', COMPARE).replace('%', &format!("-- sh -c '{reader} >> seen'"));
    sandbox.shell(&line).exits(0);
    assert_eq!(sandbox.read("seen"), expected.repeat(10), "{line}");
}

#[test]
fn every_run_gets_the_whole_input() {
    for line in [
        "seq 100000 | @ %",
        "{ sleep 0.1; seq 9; sleep 0.1; seq 10 100000; } | @ %",
        "seq 100000 | @ --input - %",
        "mkfifo fifo; seq 100000 > fifo & @ --input fifo %",
        "seq 100000 > file; @ % < file",
        "seq 0 100000 > file; { read heading; @ %; } < file",
    ] {
        assert_each_run_reads(line, "cksum", "2052179976 588895\n");
    }
}

#[test]
fn an_endless_input_is_read_only_as_far_as_the_program_reads_it() {
    assert_each_run_reads("yes | @ %", "head -c 100000 | wc -c", "100000\n");
    assert_each_run_reads("@ % < /dev/zero", "head -c 100000 | wc -c", "100000\n");
}

#[test]
fn the_unreadable_input_that_nohup_leaves_is_an_empty_one() {
    assert_each_run_reads("@ % 0> /dev/null", "wc -c", "0\n");
}

#[test]
fn a_first_run_that_fails_takes_no_input_from_the_others() {
    let sandbox = Sandbox::new();
    let program = "sh -c 'test -z $LD_PRELOAD && { head -c 20000; exit 1; }; wc -l >> seen'";
    sandbox.shell(&format!("seq 100000 | {COMPARE} -- {program}")).exits(1);
    assert_eq!(sandbox.read("seen"), "100000\n".repeat(5));
}

#[test]
fn an_input_that_the_program_ignores_is_neither_taken_nor_waited_for() {
    let sandbox = Sandbox::new();
    let each = format!("while read n; do {COMPARE} -- true > /dev/null; echo $n; done");
    for line in [format!("seq 3 | {each}"), format!("seq 3 > list; {each} < list")] {
        assert_eq!(sandbox.shell(&line).stdout, "1\n2\n3\n");
    }
    let (silent, _writer) = io::pipe().unwrap();
    let mut compare = sandbox.command(&format!("timeout 20 {COMPARE} -- true"));
    assert!(compare.stdin(silent).output().unwrap().status.success());
}

#[test]
fn a_socket_is_an_input_too() {
    let sandbox = Sandbox::new();
    let (input, mut writer) = UnixStream::pair().unwrap();
    writer.write_all(b"text\n").unwrap();
    drop(writer);
    let mut compare = sandbox.command(&format!("{COMPARE} -- sh -c 'cat >> seen'"));
    compare.stdin(OwnedFd::from(input)).output().unwrap();
    assert_eq!(sandbox.read("seen"), "text\n".repeat(10));
}

#[test]
fn a_reader_that_has_left_changes_no_exit_status() {
    let sandbox = Sandbox::new();
    sandbox.compile("touch.c", &["-static"], "static");
    for (line, status) in [
        ("hakmem --help", 0),
        ("hakmem absent", 2),
        ("echo func a 1 | hakmem layout", 0),
        ("echo jump | hakmem layout", 1),
        ("hakmem layout absent", 2),
        ("hakmem run ./static > /dev/null", 0),
        ("hakmem run absent", 127),
        ("hakmem compare --runs 2 --arm glibc -- false", 1),
        ("hakmem compare -- absent", 2),
    ] {
        let (_, pipe) = io::pipe().unwrap();
        let mut command = sandbox.command(line);
        command.stdout(pipe.try_clone().unwrap()).stderr(pipe);
        assert_eq!(command.status().unwrap().code(), Some(status), "{line}");
        sandbox.shell(&format!("{line} >&- 2>&-")).exits(status);
        sandbox.shell(&format!("{line} 2> /dev/full")).exits(status);
    }
}

#[test]
fn a_report_that_cannot_be_written_is_an_error_and_costs_no_other() {
    let sandbox = Sandbox::new();
    let ran = sandbox.shell(&format!("{COMPARE} --json report -- true > /dev/full"));
    ran.exits(2).complains("cannot write to standard output");
    assert!(sandbox.read("report").contains("samples"));
}
