//! What hakmem learns from the system at start-up, and which files it opens for that.

use crate::harness::settings::{HARD_LIMIT, HUGE_PAGES, SOFT_LIMIT, VERBOSE};
use crate::harness::{Case, MIB, Machine, Outcome, build};

fn verbose_on(machine: &Machine, variables: &[(&str, &str)]) -> Outcome {
    Case::new("calls.c", "one_pair").on(machine).env(VERBOSE, "1").envs(variables).succeeds()
}

#[test]
fn the_soft_limit_is_the_lowest_of_the_cgroup_and_its_ancestors() {
    let v2 = Machine::new()
        .groups("0::/a/b\n")
        .cgroup_file("a/b/memory.max", "max")
        .cgroup_file("a/memory.max", 300 * MIB)
        .cgroup_file("a/memory.high", 100 * MIB);
    let v1 = Machine::new()
        .groups("4:memory:/a/b\n0::/\n")
        .cgroup_file("memory/a/b/memory.limit_in_bytes", 300 * MIB)
        .cgroup_file("memory/a/memory.limit_in_bytes", 100 * MIB);
    for machine in [v2, v1, Machine::limited_to(100 * MIB)] {
        let outcome = verbose_on(&machine, &[(HARD_LIMIT, "80%")]);
        assert_eq!(outcome.in_force(SOFT_LIMIT), (100 * MIB).to_string());
        assert_eq!(outcome.in_force(HARD_LIMIT), (80 * MIB).to_string());
    }
}

#[test]
fn a_system_without_the_files_has_no_limit_and_may_give_huge_pages() {
    let outcome = verbose_on(&Machine::new(), &[]);
    assert_eq!(outcome.in_force(SOFT_LIMIT), "none");
    assert_eq!(outcome.in_force("system.huge_pages_unasked"), "1");
}

#[test]
fn huge_pages_follow_the_systems_setting_for_their_size() {
    for (global, of_2_mib, expected) in [
        ("always", "inherit", ["1", "1"]),
        ("never", "inherit", ["0", "0"]),
        ("always", "never", ["0", "0"]),
        ("never", "madvise", ["1", "0"]),
    ] {
        let machine = Machine::new().huge_pages("enabled", global);
        let outcome = verbose_on(&machine.huge_pages("hugepages-2048kB/enabled", of_2_mib), &[]);
        let found = [HUGE_PAGES, "system.huge_pages_unasked"].map(|name| outcome.in_force(name));
        assert_eq!(found, expected, "{global}, {of_2_mib}");
    }
}

#[test]
fn a_refused_affinity_call_counts_as_one_cpu() {
    let case = Case::new("sandbox.c", "start_without_the_affinity_mask");
    assert_eq!(case.env(VERBOSE, "1").succeeds().in_force("system.cpus"), "1");
}

/// The paths that a process tries to open only when hakmem is preloaded.
fn opened_by_hakmem(variables: &[(&str, &str)]) -> Vec<String> {
    let case = Case::new("opened_files.c", "trace").envs(variables);
    let (ours, plain) = (case.passes().stdout, case.on_glibc().passes().stdout);
    let is_the_loaders = |path| plain.lines().any(|it| it == path) || build::library() == path;
    ours.lines().filter(|&path| !is_the_loaders(path)).map(String::from).collect()
}

#[test]
fn only_the_files_of_the_memory_limit_and_the_huge_page_setting_are_opened() {
    let is_huge_page_setting = |path: &String| {
        path.starts_with("/sys/kernel/mm/transparent_hugepage/") && path.ends_with("/enabled")
    };
    let opened = opened_by_hakmem(&[]);
    assert!(opened.iter().any(|path| path == "/proc/self/cgroup"), "{opened:?}");
    for path in opened.iter().filter(|path| !is_huge_page_setting(path)) {
        let of_the_process = ["/proc/self/cgroup", "/proc/self/mountinfo"].contains(&&**path);
        assert!(of_the_process || path.starts_with("/sys/fs/cgroup/"), "{path}");
    }
    let opened = opened_by_hakmem(&[(SOFT_LIMIT, "1G")]);
    assert!(opened.iter().all(is_huge_page_setting), "{opened:?}");
}
