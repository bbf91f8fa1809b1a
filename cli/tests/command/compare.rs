use crate::sandbox::{SHARED, Sandbox};
use hakmem_cli::report::{Measured, Report};
use hakmem_cli::stats::Verdict;

/// A benchmark whose throughput is the setting, so that verdicts do not depend on the clock.
const SETTING_AS_SPEED: &str = "--throughput -- sh -c 'echo Throughput = ${HAKMEM_SPEED:-1000}'";

/// Each run is faster than the one before.
const DRIFTING: &str = "--throughput -- sh -c 'echo >> runs; echo Throughput = $(wc -l < runs)'";

#[track_caller]
pub fn compare(sandbox: &Sandbox, arguments: &str, status: i32) -> Report {
    let ran = sandbox.shell(&format!("hakmem compare --json --runs 2 {arguments}"));
    serde_json::from_str(&ran.exits(status).stdout).unwrap()
}

pub fn measured(report: &Report, arm: usize) -> &Measured {
    report.arms[arm].measured.as_ref().unwrap()
}

#[track_caller]
fn assert_fails(sandbox: &Sandbox, arguments: &str, cause: &str) {
    let arm = compare(sandbox, arguments, 1).arms.pop().unwrap();
    assert!(arm.measured.is_none() && arm.difference.is_none());
    let failure = arm.failure.unwrap();
    assert!(failure.contains(cause), "{failure}");
}

#[test]
fn each_arm_is_judged_against_the_first() {
    let arms = "--arm glibc --arm HAKMEM_SPEED=1200 --arm hakmem_speed=900 --arm HAKMEM_SPEED=1005";
    let report = compare(&Sandbox::new(), &format!("{arms} {SETTING_AS_SPEED}"), 0);
    let differences = report.arms.iter().filter_map(|arm| arm.difference);
    let found: Vec<_> = differences.map(|it| (format!("{:.1}", it.percent), it.verdict)).collect();
    let expected = [("20.0", Verdict::Go), ("-10.0", Verdict::NoGo), ("0.5", Verdict::Neutral)];
    assert_eq!(found, expected.map(|(percent, verdict)| (percent.into(), verdict)));
}

#[test]
fn the_default_arms_are_glibc_hakmem_and_the_rivals_found() {
    let sandbox = Sandbox::new();
    let rival = sandbox.allocator("cache/hakmem-peers/mimalloc.so");
    let report = compare(&sandbox, "-- true", 0);
    let names: Vec<_> = report.arms.iter().map(|arm| &arm.name).collect();
    assert_eq!(names[..3], ["glibc", "hakmem", "mimalloc"]);
    assert_eq!(report.arms[2].library, Some(rival));
}

#[test]
fn arms_rotate_and_each_counted_run_follows_an_uncounted_one() {
    let arms = "--arm HAKMEM_SPEED=1 --arm HAKMEM_SPEED=2 --arm HAKMEM_SPEED=3";
    let program = "sh -c 'printf $HAKMEM_SPEED >> order; echo Throughput = $(wc -c < order)'";
    let sandbox = Sandbox::new();
    let report =
        compare(&sandbox, &format!("{arms} --skip-load-check --throughput -- {program}"), 0);
    assert_eq!(sandbox.read("order"), "112233223311");
    let counted: Vec<_> = measured(&report, 0).samples.iter().map(|run| run.throughput).collect();
    assert_eq!(counted, [Some(2.0), Some(12.0)]);
}

#[test]
fn one_run_without_a_warm_up_keeps_its_output_and_gets_no_verdict() {
    let options = "--arm glibc --arm hakmem --runs 1 --skip-warm-up --skip-load-check";
    let report = "--json --markdown page --svg chart --keep-output";
    let ran = Sandbox::new()
        .shell(&format!("hakmem compare {options} {report} -- sh -c 'echo >> runs; wc -l < runs'"));
    let report: Report = serde_json::from_str(&ran.exits(0).stdout).unwrap();
    assert_eq!(measured(&report, 1).samples[0].output.as_deref(), Some("2\n"));
    assert!(report.arms[1].difference.is_none());
}

#[test]
fn a_call_that_the_library_lacks_is_named() {
    let sandbox = Sandbox::new();
    sandbox.compile("aligned.c", &["-fno-builtin"], "aligned");
    let report = compare(&sandbox, "--arm glibc --arm hakmem -- ./aligned", 0);
    assert!(report.arms[0].unserved.is_empty());
    let lacks = |call: &str| report.arms[1].unserved.contains(&call.into());
    assert!(lacks("aligned_alloc") && !lacks("valloc"), "{:?}", report.arms[1].unserved);
    assert!(report.notes.iter().any(|note| note.contains("hakmem lacks aligned_alloc")));
}

#[test]
fn a_run_gets_its_arm_s_environment_and_no_strays() {
    let sandbox = Sandbox::new();
    let other = sandbox.allocator("other.so");
    let program = "sh -c 'echo $BENCH_ALLOCATOR,$LD_PRELOAD,$HAKMEM_STATS,$KEPT,$(cat) >> seen'";
    let arms = "--arm glibc --arm hakmem --runs 2 --input input";
    let strays = format!("LD_PRELOAD={other} HAKMEM_STATS=1 KEPT=yes");
    sandbox.write("input", "text");
    let ran = sandbox.shell(&format!("{strays} hakmem compare {arms} -- {program}"));
    ran.exits(0).prints("Removed from the program's environment");
    let library = sandbox.path("lib/libhakmem.so").display().to_string();
    let expected = format!("{library},{library},,yes,text\nglibc,,,yes,text\n");
    assert_eq!(sandbox.shell("sort -u seen").stdout, expected);
}

#[test]
fn a_difference_inside_the_noise_is_called_noisy() {
    let ran = Sandbox::new()
        .shell(&format!("hakmem compare --arm glibc --arm hakmem --runs 3 {DRIFTING}"));
    ran.exits(0).prints("NEUTRAL (noisy)").prints("the noise is larger than the difference");
}

#[test]
fn identical_arms_have_no_winner_even_when_chance_parts_them() {
    // The second arm's counted runs are the 4th and the 6th.
    let program = "sh -c 'echo >> runs; case $(wc -l < runs) in 4|6) n=2;; *) n=1;; esac; echo Throughput = $n'";
    let arms = "--arm hakmem --arm lib/libhakmem.so --skip-load-check --throughput";
    let report = compare(&Sandbox::new(), &format!("{arms} -- {program}"), 0);
    let difference = report.arms[1].difference.unwrap();
    assert_eq!((difference.percent, difference.verdict), (100.0, Verdict::Neutral));
    assert!(report.notes.iter().any(|note| note.contains("chance or drift")));
}

#[test]
fn a_library_that_does_not_serve_malloc_fails_its_arm() {
    let sandbox = Sandbox::new();
    sandbox.compile("touch.c", SHARED, "no_malloc.so");
    sandbox.compile("touch.c", &["-static"], "static");
    sandbox.compile("touch.c", &["allocator.c"], "own");
    assert_fails(&sandbox, "--arm no_malloc.so -- true", "true takes malloc from /");
    assert_fails(&sandbox, "--arm hakmem -- ./static", "statically linked");
    assert_fails(&sandbox, "--arm hakmem -- ./own", "a malloc of its own");
    assert_fails(&sandbox, "--arm glibc -- ./own", "a malloc of its own");
    assert_fails(&sandbox, "--arm hakmem -- env -u LD_PRELOAD true", "libc.so.6");
    assert_fails(&sandbox, "--arm glibc -- env LD_PRELOAD=lib/libhakmem.so true", "libhakmem.so");
}

#[test]
fn a_program_s_stub_for_malloc_is_not_a_malloc_of_its_own() {
    let sandbox = Sandbox::new();
    for binding in ["-Wl,-z,now", "-Wl,-z,lazy"] {
        sandbox.compile("address.c", &["-fno-pie", "-no-pie", binding], "stub");
        for program in ["./stub call", "./stub"] {
            compare(&sandbox, &format!("--arm glibc --arm hakmem -- {program}"), 0);
            assert_fails(&sandbox, &format!("--arm hakmem -- env -u LD_PRELOAD {program}"), "libc");
        }
    }
}

#[test]
fn a_throughput_is_read_as_it_is_written_or_refused() {
    let sandbox = Sandbox::new();
    let printing = |text| format!("--arm glibc --arm hakmem --throughput -- printf '{text}'");
    for text in ["Throughput = 1 500 000 ops/s", r"Throughput = 5\rThroughput = 1.5 M"] {
        assert_eq!(measured(&compare(&sandbox, &printing(text), 0), 1).figure.mean, 1.5e6);
    }
    assert_fails(&sandbox, &printing("Throughput = 1e308"), "not between");
    let units = "sh -c 'echo Throughput = 900 ${LD_PRELOAD:+k}B/s'";
    let arguments = format!("--arm glibc --arm hakmem --throughput -- {units}");
    assert_fails(&sandbox, &arguments, "in kB/s, and an earlier run's in B/s");
}

#[test]
fn a_run_that_fails_is_reported_and_never_timed() {
    let sandbox = Sandbox::new();
    let late = "sh -c 'echo >> runs; echo oops >&2; test $(wc -l < runs) -lt 5'";
    assert_fails(
        &sandbox,
        &format!("--arm glibc -- {late}"),
        "exit status: 1; its last message: oops",
    );
    assert_fails(&sandbox, "--arm glibc --throughput -- true", "no `Throughput = N`");
    sandbox.shell("echo '#!/absent' > script; chmod +x script").exits(0);
    assert_fails(&sandbox, "--arm glibc -- ./script", "cannot run");

    let crash = "--arm glibc --arm hakmem -- sh -c 'test -z $LD_PRELOAD || kill -KILL $$'";
    assert_fails(&sandbox, crash, "crashed with signal: 9");
    assert_eq!(measured(&compare(&sandbox, crash, 1), 0).seconds.count, 2);
}

#[test]
fn peak_rss_and_faults_are_the_program_s_own() {
    let sandbox = Sandbox::new();
    sandbox.compile("touch.c", &[], "touch");
    let [small, large] = [0, 32].map(|mib| {
        let report = compare(&sandbox, &format!("--arm glibc --throughput -- ./touch {mib}"), 0);
        measured(&report, 0).clone()
    });
    // The figure is the program's own reading. The kernel keeps the one at exit less exactly, and
    // by then printf has run.
    assert!(small.peak_rss_kib.min < small.figure.max + 400.0, "{small:?}");
    assert!((large.peak_rss_kib.mean / large.figure.mean - 1.0).abs() < 0.1, "{large:?}");
    assert!(large.page_faults.min > small.page_faults.max);
}

#[test]
fn the_clock_covers_the_whole_run() {
    let report = compare(&Sandbox::new(), "--arm glibc -- sleep 0.02", 0);
    assert!(measured(&report, 0).figure.min >= 0.02);
}

#[test]
fn each_counter_is_either_reported_or_said_to_be_missing() {
    let report = compare(&Sandbox::new(), "--arm glibc --counters -- true", 0);
    for name in ["cycles", "branch-misses", "dTLB-load-misses"] {
        let missing = report.notes.iter().any(|note| note.contains(name));
        assert_ne!(measured(&report, 0).counters.contains_key(name), missing);
    }
}

#[test]
fn a_bad_request_is_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("text.so", "text");
    for (arguments, cause) in [
        ("--arm hoard", "expected glibc, hakmem, mimalloc"),
        ("--arm ./absent.so", "No such file"),
        ("--arm text.so", "not a 64-bit ELF shared library"),
        ("--arm HAKMEM_SPED=1", "unknown setting HAKMEM_SPED; known: HAKMEM_SPEED"),
        ("--arm HAKMEM_SPEED=high", "is not valid"),
        ("--runs 0", "1..=100000"),
        ("--input absent", "absent: No such file"),
        ("--input .", "is a directory"),
        ("--svg absent/chart.svg", "cannot write absent/chart.svg"),
        ("--json --svg", "a different FILE"),
    ] {
        sandbox
            .shell(&format!("hakmem compare {arguments} -- touch ran"))
            .exits(2)
            .complains(cause);
    }
    assert!(!sandbox.path("ran").exists());
    sandbox.shell("hakmem compare -- absent").exits(2).complains("absent: not found");
}

#[test]
fn checking_the_settings_leaves_no_heap_profile() {
    let sandbox = Sandbox::new();
    for setting in ["HAKMEM_HEAP_PROFILE=hakmem.heap", "HAKMEM_HEAP_PROFILE_SIGNAL=USR1"] {
        let line = format!("hakmem compare --arm {setting} -- absent");
        sandbox.shell(&line).exits(2).complains("absent: not found");
        assert!(!sandbox.path("hakmem.heap").exists(), "{setting}");
    }
}

#[test]
fn every_format_keeps_a_user_s_text_as_text() {
    let sandbox = Sandbox::new();
    let name = "a <b> & \"c|d\".so";
    sandbox.allocator(name);
    let outputs = "--json r.json --markdown r.md --svg r.svg --runs 2";
    let line = format!("hakmem compare --arm glibc --arm '{name}' {outputs} {SETTING_AS_SPEED}");
    sandbox.shell(&line).exits(0).prints(name);
    let report: Report = serde_json::from_str(&sandbox.read("r.json")).unwrap();
    assert_eq!(report.arms[1].name, name);
    assert!(sandbox.read("r.md").contains(r#"| a \<b\> \& "c\|d".so | 1.000 k |"#));
    let svg = sandbox.read("r.svg");
    let chart = roxmltree::Document::parse(&svg).unwrap();
    assert!(chart.descendants().any(|node| node.text().map(str::trim) == Some(name)));
}
