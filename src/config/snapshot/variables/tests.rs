use super::*;
use crate::os::{memory::MIB, system::fake::Tree};
use std::boxed::Box;

fn snapshot_on(files: &[(&str, &str)], entries: &[&str]) -> Snapshot {
    let environment = || entries.iter().map(|entry| entry.as_bytes());
    read(environment, Tree::of(files).system(), Box::leak(Box::new(Bytes::new())))
}

/// On a system of which nothing is known.
fn snapshot_of(entries: &[&str]) -> Snapshot {
    Snapshot { cpus: 1, ..snapshot_on(&[], entries) }
}

#[test]
fn a_variable_wins_over_the_profile_and_an_empty_one_does_not() {
    let entries = ["HAKMEM_TINY_GUARD= No\r\n", "HAKMEM_TINY_LARSON_FIX= ", "HAKMEM_PROFILE=debug"];
    assert_eq!(snapshot_of(&entries), Snapshot { guard: false, ..Snapshot::of(Profile::Debug) });
}

#[test]
fn zero_means_off_for_every_variable_that_can_be_off() {
    let entries = ["HAKMEM_TINY_HEADER_MODE=0", "HAKMEM_PURGE=0", "HAKMEM_HEAP_PROFILE=0"];
    let off =
        Snapshot { header: HeaderMode::Off, purge: Purge::Never, ..Snapshot::of(Profile::Default) };
    assert_eq!(snapshot_of(&entries), off);
}

#[test]
fn bad_values_and_longer_names_leave_the_defaults() {
    let long_path = std::format!("HAKMEM_HEAP_PROFILE=/{}", "x".repeat(4090));
    let entries = [
        "HAKMEM_STATS_X=1",
        "HAKMEM_HEAP_PROFILE_SIGNAL=9",
        "HAKMEM_HEAP_PROFILE_RATE=0",
        "HAKMEM_PURGE=24.1h",
        "HAKMEM_SOFT_LIMIT=101%",
        "HAKMEM_HARD_LIMIT=on",
        &long_path,
    ];
    assert_eq!(snapshot_of(&entries), Snapshot::of(Profile::Default));
}

#[test]
fn the_server_profile_has_the_background_thread() {
    let server = Snapshot { background: true, ..Snapshot::of(Profile::Default) };
    assert_eq!(snapshot_of(&["HAKMEM_PROFILE=server"]), server);
    assert_eq!(snapshot_of(&["HAKMEM_BACKGROUND=on"]), server);
    assert!(!snapshot_of(&["HAKMEM_PROFILE=server", "HAKMEM_BACKGROUND=0"]).background);
}

#[test]
fn purge_takes_a_time() {
    let purge = |entry| snapshot_of(&[entry]).purge;
    assert_eq!(purge("HAKMEM_PURGE= 1.5S\r"), Purge::After(1500));
    assert_eq!(purge("HAKMEM_PURGE=24h"), Purge::After(86_400_000));
    assert_eq!(purge("HAKMEM_PURGE=0s"), Purge::Eager);
}

#[test]
fn limits_are_sizes_or_shares_and_the_soft_one_defaults_to_the_cgroups() {
    let cgroup = [("proc/self/cgroup", "0::/\n"), ("sys/fs/cgroup/memory.max", "1000000\n")];
    let limits = |files, entries| {
        let snapshot = snapshot_on(files, entries);
        [snapshot.soft_limit, snapshot.hard_limit]
    };
    assert_eq!(limits(&cgroup, &[]), [1_000_000, usize::MAX]);
    assert_eq!(limits(&cgroup, &["HAKMEM_SOFT_LIMIT=lots"]), [1_000_000, usize::MAX]);
    let set = ["HAKMEM_SOFT_LIMIT=512M", "HAKMEM_HARD_LIMIT=80%"];
    assert_eq!(limits(&cgroup, &set), [512 * MIB, 800_000]);
    assert_eq!(limits(&[], &set), [512 * MIB, system::ram().unwrap() * 8 / 10]);
    assert_eq!(limits(&cgroup, &["HAKMEM_SOFT_LIMIT=Off", "HAKMEM_HARD_LIMIT=0"]), [usize::MAX; 2]);
}

#[test]
fn huge_pages_stay_off_where_the_system_never_gives_them() {
    let never = [("sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]\n")];
    let snapshot = snapshot_on(&never, &["HAKMEM_HUGE_PAGES=1"]);
    assert!(!snapshot.huge_pages && !snapshot.huge_unasked);
}

#[test]
fn glibcs_settings_are_read_by_its_rules() {
    let threshold =
        |text| snapshot_of(&[&std::format!("MALLOC_TRIM_THRESHOLD_={text}")]).trim_threshold;
    assert_eq!(
        ["-1", "0", "+10", "010", "0x1f"].map(threshold),
        [usize::MAX, 0, 10, 8, 31].map(Some)
    );
    assert_eq!(["", "-", "128k", "08"].map(threshold), [None; 4]);
    let perturb = |text| snapshot_of(&[&std::format!("MALLOC_PERTURB_={text}")]).perturb;
    assert_eq!(["165", "0xff", "257", "-1"].map(perturb), [165, 255, 0, 0]);
    let tunables =
        "GLIBC_TUNABLES=glibc.malloc.perturb=1:glibc.malloc.perturb=2:glibc.malloc.check=3";
    assert_eq!(snapshot_of(&[tunables]).perturb, 2);
    assert_eq!(snapshot_of(&[tunables, "MALLOC_PERTURB_=9"]).perturb, 2);
}
