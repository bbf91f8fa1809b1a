use crate::os::system::fake::Tree;
use std::format;

const GROUPS: &str = "proc/self/cgroup";
const MOUNTS: &str = "proc/self/mountinfo";
const NO_V1_LIMIT: &str = "9223372036854771712\n";

fn limit(files: &[(&str, &str)]) -> Option<usize> {
    Tree::of(files).system().memory_limit()
}

#[test]
fn version_2_takes_the_lowest_max_or_high_of_any_ancestor() {
    let files = ["a/b/memory.max", "a/b/memory.high", "a/memory.max", "a/memory.high"];
    let files = files.map(|file| format!("sys/fs/cgroup/{file}"));
    let tree = Tree::of(&[(GROUPS, "0::/a/b\n"), ("sys/fs/cgroup/a/c/memory.max", "1\n")]);
    files.iter().for_each(|file| tree.write(file, "max\n"));
    assert_eq!(tree.system().memory_limit(), None);
    for lowest in &files {
        files.iter().for_each(|file| tree.write(file, "9000\n"));
        tree.write(lowest, "4096\n");
        assert_eq!(tree.system().memory_limit(), Some(4096), "{lowest}");
    }
}

#[test]
fn a_group_without_the_controller_has_its_parents_limit() {
    let files = [
        (GROUPS, "0::/a:1/b c\n"),
        ("sys/fs/cgroup/a:1/b c/cgroup.procs", ""),
        ("sys/fs/cgroup/a:1/memory.max", "4096\n"),
    ];
    assert_eq!(limit(&files), Some(4096));
}

#[test]
fn the_root_of_a_cgroup_namespace_has_a_limit() {
    let top = ("sys/fs/cgroup/memory.max", "4096\n");
    assert_eq!(limit(&[(GROUPS, "0::/\n"), top]), Some(4096));
    let inner = ("sys/fs/cgroup/init.scope/memory.max", "max\n");
    assert_eq!(limit(&[(GROUPS, "0::/init.scope\n"), top, inner]), Some(4096));
}

#[test]
fn a_group_outside_the_namespace_does_not_have_its_limit() {
    let files = [
        (GROUPS, "0::/../other\n"),
        (MOUNTS, "1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"),
        ("sys/fs/cgroup/memory.max", "4096\n"),
        ("sys/fs/other/memory.max", "4096\n"),
    ];
    assert_eq!(limit(&files), None);
}

#[test]
fn version_1_is_used_where_it_has_the_controller() {
    let tree = Tree::of(&[
        (GROUPS, "5:name=memory:/x\n4:cpu,memory:/a/b\n0::/x\n"),
        ("sys/fs/cgroup/x/memory.max", "1\n"),
        ("sys/fs/cgroup/memory/release_agent", ""),
        ("sys/fs/cgroup/memory/a/memory.limit_in_bytes", NO_V1_LIMIT),
        ("sys/fs/cgroup/memory/a/b/memory.limit_in_bytes", NO_V1_LIMIT),
    ]);
    assert_eq!(tree.system().memory_limit(), None);
    tree.write("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "4096\n");
    assert_eq!(tree.system().memory_limit(), Some(4096));
}

#[test]
fn a_container_that_mounts_only_its_own_group_is_found_through_the_mount_table() {
    let overlay = format!("1 0 0:1 / / rw - overlay overlay lowerdir={}\n", "x:".repeat(2000));
    let mounts = overlay
        + "2 1 0:2 /docker/c /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu\n"
        + "3 1 0:3 /docker/c /sys/fs/cgroup/memory ro master:5 - cgroup cgroup rw,memory\n";
    let tree = Tree::of(&[
        (MOUNTS, &mounts),
        ("sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"),
        ("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "4096\n"),
        // The container's own child, not the ancestor of that name.
        ("sys/fs/cgroup/memory/docker/memory.limit_in_bytes", "1\n"),
    ]);
    for (group, limit) in [("c", Some(8192)), ("c/job", Some(4096)), ("cjob", None)] {
        tree.write(GROUPS, &format!("4:memory:/docker/{group}\n"));
        assert_eq!(tree.system().memory_limit(), limit, "{group}");
    }
}

#[test]
fn version_1_tells_of_ancestors_that_a_container_hides() {
    let stat = "cache 0\n".repeat(200) + "hierarchical_memory_limit 4096\ntotal_cache 0\n";
    let files = [
        (GROUPS, "4:memory:/\n"),
        ("sys/fs/cgroup/memory/memory.limit_in_bytes", NO_V1_LIMIT),
        ("sys/fs/cgroup/memory/memory.stat", &stat),
    ];
    assert_eq!(limit(&files), Some(4096));
}

#[test]
fn the_groups_may_be_mounted_anywhere_under_any_name() {
    let files = [
        (GROUPS, "0::/a\\x2db/c\n"),
        (MOUNTS, "1 0 0:1 /a\\134x2db /my\\040groups rw - cgroup2 none rw\n"),
        ("my groups/c/memory.max", "4096\n"),
    ];
    assert_eq!(limit(&files), Some(4096));
}

#[test]
fn missing_or_unreadable_files_mean_no_limit() {
    assert_eq!(limit(&[]), None);
    let long = format!("0::/{}\n", "x/".repeat(3000));
    for groups in ["", "\n", "nonsense\n", "0::/gone\n", "1:cpu:/\n", &long] {
        assert_eq!(limit(&[(GROUPS, groups), ("sys/fs/cgroup/memory.max", "4096\n")]), None);
    }
    for max in ["", "-1\n", "lots\n", "99999999999999999999999\n"] {
        assert_eq!(limit(&[(GROUPS, "0::/\n"), ("sys/fs/cgroup/memory.max", max)]), None);
    }
}
