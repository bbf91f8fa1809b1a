//! What all the processes of a server hold together.

use std::fs;

/// From `/proc/PID/stat`, see proc_pid_stat(5).
struct Process {
    id: u32,
    parent: u32,
    page_faults: u64,
}

#[derive(Default)]
pub struct Usage {
    /// Proportional set sizes, so that a page that workers share counts once.
    pub kib: u64,
    pub page_faults: u64,
}

fn process(id: u32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name may hold anything. After it come the state, the parent, and later four counts of faults.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let page_faults = fields.get(7..11)?.iter().flat_map(|it| it.parse::<u64>()).sum();
    Some(Process { id, parent: fields[1].parse().ok()?, page_faults })
}

fn proportional_kib(id: u32) -> Option<u64> {
    let rollup = fs::read_to_string(format!("/proc/{id}/smaps_rollup")).ok()?;
    let line = rollup.lines().find_map(|line| line.strip_prefix("Pss:"))?;
    line.split_whitespace().next()?.parse().ok()
}

/// Of the descendants of `root`. A process that has ended, or may not be read, holds nothing.
pub fn usage_below(root: u32) -> Usage {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all: Vec<_> =
        names.filter_map(|entry| process(entry.file_name().to_str()?.parse().ok()?)).collect();
    let (mut usage, mut parents) = (Usage::default(), vec![root]);
    while let Some(parent) = parents.pop() {
        for child in all.iter().filter(|it| it.parent == parent) {
            usage.kib += proportional_kib(child.id).unwrap_or(0);
            usage.page_faults += child.page_faults;
            parents.push(child.id);
        }
    }
    usage
}
