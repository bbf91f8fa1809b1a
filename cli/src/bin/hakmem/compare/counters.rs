//! Hardware counters for the programs that a process starts, in user mode only.

use perf_event::events::{Cache, CacheOp, CacheResult, Event, Hardware, WhichCache};
use perf_event::{Builder, Counter};
use std::collections::BTreeMap;
use std::io;

type Named = (&'static str, Event);

pub static HARDWARE: [Named; 7] = [
    ("cycles", Event::Hardware(Hardware::CPU_CYCLES)),
    ("instructions", Event::Hardware(Hardware::INSTRUCTIONS)),
    ("branches", Event::Hardware(Hardware::BRANCH_INSTRUCTIONS)),
    ("branch-misses", Event::Hardware(Hardware::BRANCH_MISSES)),
    ("cache-misses", Event::Hardware(Hardware::CACHE_MISSES)),
    ("iTLB-load-misses", load_misses(WhichCache::ITLB)),
    ("dTLB-load-misses", load_misses(WhichCache::DTLB)),
];

const fn load_misses(which: WhichCache) -> Event {
    Event::Cache(Cache { which, operation: CacheOp::READ, result: CacheResult::MISS })
}

pub struct Counters(Vec<(&'static str, Counter)>);

impl Counters {
    /// Opens those of `events` that the machine has, for the future children of `parent`.
    pub fn open(events: &[Named], parent: u32) -> Self {
        Self(
            events
                .iter()
                .filter_map(|(name, event)| Some((*name, open(event, parent).ok()?)))
                .collect(),
        )
    }

    /// With more events than registers the kernel takes turns, so each count is scaled up to the
    /// whole run. An event that never had a turn is left out.
    pub fn read(self) -> BTreeMap<String, u64> {
        let read = |(name, mut counter): (&str, Counter)| {
            let reading = counter.read_count_and_time().ok()?;
            let scaled = u128::from(reading.count) * u128::from(reading.time_enabled);
            Some((name.into(), scaled.checked_div(reading.time_running.into())? as u64))
        };
        self.0.into_iter().filter_map(read).collect()
    }
}

/// The counter stays off in `parent`. Each child inherits a copy that starts at its `exec`.
fn open(event: &Event, parent: u32) -> io::Result<Counter> {
    let mut builder = Builder::new().kind(event.clone()).observe_pid(parent as libc::pid_t);
    builder.inherit(true).enable_on_exec(true);
    builder.build()
}

/// Why the hardware counter `name` gave no count.
pub fn why_missing(name: &str) -> String {
    let event = HARDWARE.iter().find(|(known, _)| *known == name);
    match event.and_then(|(_, event)| open(event, std::process::id()).err()) {
        None => "the run was too short for the kernel to schedule them".into(),
        Some(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            "not permitted; kernel.perf_event_paranoid must be 2 or less".into()
        }
        Some(error) if error.kind() == io::ErrorKind::NotFound => {
            "this machine does not have them".into()
        }
        Some(error) => format!("perf_event_open: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use perf_event::events::Software;
    use std::io::Read;
    use std::process::{Command, Stdio};

    /// A software event, because virtual machines seldom have hardware ones.
    #[test]
    fn a_counter_counts_the_child_and_not_its_parent() {
        let events = [("faults", Event::Software(Software::PAGE_FAULTS))];
        if let Err(error) = open(&events[0].1, std::process::id()) {
            return eprintln!("skipped: perf_event_open: {error}");
        }
        let faults_of = |work: &str| {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("echo; read go; {work}; :")]);
            let mut parent = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            parent.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            let counters = Counters::open(&events, parent.id());
            parent.wait().unwrap();
            counters.read().get("faults").copied()
        };
        assert_eq!(faults_of("wide=$(printf %100000s)"), None);
        assert!((10..1000).contains(&faults_of("/bin/true").unwrap()));
    }
}
