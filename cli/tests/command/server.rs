//! `hakmem compare` on servers, with variables on any arm, and with a time limit.

use crate::compare::{compare, measured};
use crate::sandbox::Sandbox;
use std::net::TcpListener;

/// Succeeds once for each start of the server.
const READY: &str = "--ready 'rm ready'";
const IDLE: &str = "sh -c ': > ready; exec sleep 600'";

#[test]
fn a_server_gets_a_load_with_no_preload_and_its_whole_tree_is_measured() {
    let sandbox = Sandbox::new();
    sandbox.compile("server.c", &[], "bin/server");
    let wait = |test| format!("until [ {test} first ] && [ {test} second ]; do sleep 0.01; done");
    let (filled, dropped) = (wait("-e"), wait("! -e"));
    sandbox.write(
        "load",
        format!(
            ": > busy; {filled}; sleep 1; rm busy; {dropped}; echo \"Served: 1.5k $LD_PRELOAD\""
        ),
    );
    let options = "--arm hakmem --skip-warm-up --quiet 0.5 --quiet-load 'echo >> light' --figure 'served:(.*k) $'";
    let report = compare(
        &sandbox,
        &format!("{options} {READY} --load 'sh load' --memory-svg m.svg -- server"),
        0,
    );
    for run in &measured(&report, 0).samples {
        assert_eq!(run.throughput, Some(1500.0));
        assert!((100..110).contains(&(run.peak_rss_kib / 1024)), "{run:?}");
        assert!((40..50).contains(&(run.quiet_kib.unwrap() / 1024)), "{run:?}");
        assert!(run.timeline_kib.len() >= 7, "{run:?}");
    }
    assert!(sandbox.read("light").len() >= 2);
    let chart = sandbox.read("m.svg");
    assert!(
        roxmltree::Document::parse(&chart)
            .unwrap()
            .descendants()
            .any(|it| it.has_tag_name("polyline"))
    );
}

#[test]
fn a_server_may_leave_a_daemon_which_ends_with_the_run() {
    let sandbox = Sandbox::new();
    let server = "sh -c 'sleep 600 & echo $! > daemon; : > ready'";
    let line =
        format!("hakmem compare --arm glibc --runs 1 --quiet 0 {READY} --load true -- {server}");
    sandbox.shell(&line).exits(0).prints("quiet").prints("The load's wall time");
    sandbox.shell("kill -0 $(cat daemon)").exits(1);
}

#[test]
fn what_goes_wrong_with_a_server_is_named() {
    let (sandbox, taken) = (Sandbox::new(), TcpListener::bind("localhost:0").unwrap());
    let port = taken.local_addr().unwrap().port();
    for (arguments, cause) in [
        (format!("--ready {port} --load true -- {IDLE}"), "holds before the server has started"),
        (
            format!("--ready false --time-limit 0.2 --load true -- {IDLE}"),
            "was not ready after 200ms",
        ),
        (
            "--ready false --load true -- sh -c 'echo full >&2; exit 3'".into(),
            "the server: ended with exit status: 3; its last message: full",
        ),
        ("--ready false --load true -- true".into(), "the server ended by itself"),
        (format!("{READY} --load 'exit 4' -- {IDLE}"), "the load: ended with exit status: 4"),
        (format!("{READY} --load true --figure 'took (.*)' -- {IDLE}"), "no line that matches"),
        ("--time-limit 0.1s -- sleep 600".into(), "past the time limit of 100ms"),
    ] {
        let report = compare(&sandbox, &format!("--arm glibc {arguments}"), 1);
        let failure = report.arms[0].failure.as_ref().unwrap();
        assert!(failure.contains(cause), "{arguments}: {failure}");
        sandbox.shell("rm -f ready");
    }
}

#[test]
fn any_arm_may_carry_any_variable() {
    let sandbox = Sandbox::new();
    sandbox.allocator("cache/hakmem-peers/jemalloc.so");
    let arms = "--arm 'JEMALLOC, malloc_conf=thp:always,narenas:2,Own=a=b' --arm glibc,Own=c --arm jemalloc";
    let program = "--keep-output -- sh -c 'echo $MALLOC_CONF/$Own/${LD_PRELOAD##*/}'";
    let report = compare(&sandbox, &format!("{arms} {program}"), 0);
    let seen = [0, 1, 2].map(|arm| measured(&report, arm).samples[0].output.clone().unwrap());
    assert_eq!(seen, ["thp:always,narenas:2/a=b/jemalloc.so\n", "/c/\n", "//jemalloc.so\n"]);
}
