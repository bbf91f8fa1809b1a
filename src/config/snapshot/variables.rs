//! The `HAKMEM_*` variables: their names and the values that they take.

use super::quantities::{self, DAY_MS};
use super::reader::{BOOLEAN, Reader, Words, chosen, is_off, listed, meaning};
use super::{HeaderMode, PATH_MAX, Profile, Purge, Report, Snapshot, spelling};
use crate::os::process;
use crate::os::system::{self, System};
use crate::os::text::{Bytes, number, say};
use core::cell::{LazyCell, RefCell};
use core::fmt::Write;

const PROFILES: Words<Profile> = &[
    ("DEFAULT", Profile::Default),
    ("FAST", Profile::Fast),
    ("LEAN", Profile::Lean),
    ("SERVER", Profile::Server),
    ("DEBUG", Profile::Debug),
    ("MIXED_TINYV3_C7_SAFE", Profile::Default),
];
const HEADER_MODES: Words<HeaderMode> =
    &[("FULL", HeaderMode::Full), ("LIGHT", HeaderMode::Light), ("OFF", HeaderMode::Off)];
const REPORTS: Words<Report> = &[("0", Report::Off), ("1", Report::Text), ("json", Report::Json)];
const ON_MISUSE: Words<bool> = &[("abort", true), ("report", false)];
const PURGES: Words<Purge> =
    &[("adaptive", Purge::Adaptive), ("eager", Purge::Eager), ("never", Purge::Never)];
const NO_LIMIT: Words<usize> = &[("none", 0), ("max", 0), ("unlimited", 0)];
const SIGNALS: Words<i32> = &[
    ("0", 0),
    ("USR1", libc::SIGUSR1),
    ("USR2", libc::SIGUSR2),
    ("SIGUSR1", libc::SIGUSR1),
    ("SIGUSR2", libc::SIGUSR2),
];

/// What `HAKMEM_GUARD_PAGES=on` means.
const ONE_IN: u32 = 5000;
/// Where profiles go if only their signal is set.
const DEFAULT_PATH: &[u8] = b"hakmem.heap";
/// Room for the `.PID` and the NUL that follow a profile's path.
const PATH_SUFFIX: usize = 12;

/// Reads every variable. The profile's path is copied to `path`.
pub fn read<'a, I: Iterator<Item = &'a [u8]>>(
    environment: impl Fn() -> I,
    system: System,
    path: &'static mut Bytes<PATH_MAX>,
) -> Snapshot {
    // Most processes set none of these, and then one pass over the environment is enough.
    let any_is_set = environment().any(|entry| {
        spelling::may_be_ours(entry)
            || entry.starts_with(b"MALLOC_")
            || entry.starts_with(b"GLIBC_")
    });
    let known = RefCell::new(Bytes::<1024>::new());
    let lookup = |name: &str| {
        any_is_set.then_some(())?;
        write!(known.borrow_mut(), "{name} ").expect("the names should fit");
        let value =
            environment().find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        value.map(<[u8]>::trim_ascii).filter(|value| !value.is_empty())
    };
    // Hidden from the optimiser, which would copy the search for each variable.
    let mut reader = Reader { lookup: core::hint::black_box(&lookup), verbose: false };
    if reader.switch("HAKMEM_VERBOSE", false) {
        say(format_args!("version {}", env!("CARGO_PKG_VERSION")));
        say(format_args!("HAKMEM_VERBOSE=1"));
        reader.verbose = true;
    }
    let preset = Snapshot::of(reader.word("HAKMEM_PROFILE", PROFILES, &[], Profile::Default));
    let header_switch = [(true, HeaderMode::Full), (false, HeaderMode::Off)];
    let report_switch = [(true, Report::Text), (false, Report::Off)];
    let (huge_pages, cpus) = (system.huge_pages(), system::cpus());
    reader.show("system.cpus", &cpus);
    reader.show_word("system.huge_pages", BOOLEAN, huge_pages.available);
    reader.show_word("system.huge_pages_unasked", BOOLEAN, huge_pages.unasked);
    let cgroup = LazyCell::new(|| system.memory_limit());
    let memory = || cgroup.or_else(system::ram);
    let dump_signal = reader.signal("HAKMEM_HEAP_PROFILE_SIGNAL");
    let snapshot = Snapshot {
        hotcold: reader.switch("HAKMEM_FREE_TINY_FAST_HOTCOLD", preset.hotcold),
        c7_ultra: reader.switch("HAKMEM_TINY_C7_ULTRA_ENABLED", preset.c7_ultra),
        larson_fix: reader.switch("HAKMEM_TINY_LARSON_FIX", preset.larson_fix),
        hotfull: reader.switch("HAKMEM_TINY_HEADER_HOTFULL", preset.hotfull),
        header: reader.word("HAKMEM_TINY_HEADER_MODE", HEADER_MODES, &header_switch, preset.header),
        guard: reader.switch("HAKMEM_TINY_GUARD", preset.guard),
        guard_pages: reader.one_in("HAKMEM_GUARD_PAGES"),
        report: reader.word("HAKMEM_STATS", REPORTS, &report_switch, preset.report),
        abort_on_misuse: reader.word("HAKMEM_ON_MISUSE", ON_MISUSE, &[], preset.abort_on_misuse),
        purge: reader.purge("HAKMEM_PURGE", preset.purge),
        trim_threshold: reader.tunable(
            "glibc.malloc.trim_threshold",
            "MALLOC_TRIM_THRESHOLD_",
            usize::MAX,
        ),
        perturb: reader.tunable("glibc.malloc.perturb", "MALLOC_PERTURB_", 255).unwrap_or(0) as u8,
        background: reader.switch("HAKMEM_BACKGROUND", preset.background),
        soft_limit: reader.limit("HAKMEM_SOFT_LIMIT", &memory, &|| *cgroup),
        hard_limit: reader.limit("HAKMEM_HARD_LIMIT", &memory, &|| None),
        huge_pages: reader.switch_if(huge_pages.available, "HAKMEM_HUGE_PAGES", preset.huge_pages),
        huge_unasked: huge_pages.unasked,
        cpus,
        heap_profile: reader.profile_path("HAKMEM_HEAP_PROFILE", dump_signal != 0, path),
        sample_bytes: reader.bytes("HAKMEM_HEAP_PROFILE_RATE", preset.sample_bytes),
        dump_signal,
        ..preset
    };
    if any_is_set {
        spelling::check(&mut environment(), known.borrow().as_slice());
    }
    snapshot
}

impl Reader<'_, '_> {
    /// A switch that stays off unless it is `possible`.
    fn switch_if(&self, possible: bool, name: &str, default: bool) -> bool {
        let value = self.choice(name, BOOLEAN, &[]).unwrap_or(default) && possible;
        self.show_word(name, BOOLEAN, value);
        value
    }

    fn purge(&self, name: &str, default: Purge) -> Purge {
        let switch = [(true, Purge::Adaptive), (false, Purge::Never)];
        let parse = |text: &[u8]| match quantities::milliseconds(text) {
            Some(0) => Some(Purge::Eager),
            Some(time @ ..=DAY_MS) => Some(Purge::After(time as u32)),
            _ => chosen(PURGES, &switch, text),
        };
        let accepted = format_args!("{}, a time of up to 24h such as 500ms or 2s", listed(PURGES));
        let value = self.parse(name, &accepted, parse).unwrap_or(default);
        match value {
            Purge::After(time) => self.show(name, &format_args!("{time}ms")),
            _ => self.show_word(name, PURGES, value),
        }
        value
    }

    /// A size, or a share of `memory`. No limit is `usize::MAX`.
    #[inline(never)]
    fn limit(
        &self,
        name: &str,
        memory: &dyn Fn() -> Option<usize>,
        default: &dyn Fn() -> Option<usize>,
    ) -> usize {
        let parse = |text: &[u8]| {
            let size = quantities::bytes(text).or_else(|| quantities::share(text, memory));
            let size = size.or_else(|| chosen(NO_LIMIT, &[(false, 0)], text))?;
            Some((size != 0).then_some(size))
        };
        let accepted = "none, a size such as 512M or 1.5GiB, a share of up to 100%";
        let value = self.parse(name, &accepted, parse).unwrap_or_else(default);
        self.show(name, value.as_ref().map_or(&"none", |bytes| bytes));
        value.unwrap_or(usize::MAX)
    }

    fn bytes(&self, name: &str, default: usize) -> usize {
        let parse =
            |text: &[u8]| quantities::bytes(text).filter(|bytes| (1..=1 << 40).contains(bytes));
        let value = self
            .parse(name, &"a size from 1 to 1T, such as 4096 or 512K", parse)
            .unwrap_or(default);
        self.show(name, &value);
        value
    }

    /// The N of "one in N", or 0 for never.
    fn one_in(&self, name: &str) -> u32 {
        let switch = |text: &[u8]| meaning(BOOLEAN, text).map(|on| if on { ONE_IN } else { 0 });
        let parse =
            |text: &[u8]| number(text).filter(|&it| it <= 1_000_000_000).or_else(|| switch(text));
        let value = self.parse(name, &"off, on, a number up to 1000000000 such as 5000", parse);
        self.show(name, &value.unwrap_or(0));
        value.unwrap_or(0)
    }

    fn signal(&self, name: &str) -> i32 {
        let parse = |text: &[u8]| {
            let off = || is_off(text).then_some(0);
            // glibc keeps 32 and 33 for itself, and a handler that returns from a fault loops.
            let faults = [libc::SIGILL, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV];
            let usable = |signal: &i32| {
                matches!(signal, 1..32 | 34..=64)
                    && !faults.contains(signal)
                    && ![libc::SIGKILL, libc::SIGSTOP].contains(signal)
            };
            meaning(SIGNALS, text).or_else(off).or_else(|| number(text).filter(usable))
        };
        let value =
            self.parse(name, &"0, USR1, USR2, the number of a signal that can be handled", parse);
        self.show(name, &value.unwrap_or(0));
        value.unwrap_or(0)
    }

    /// Without a path the signal would have no handler, and would end the process.
    #[inline(never)]
    fn profile_path(
        &self,
        name: &str,
        has_signal: bool,
        path: &'static mut Bytes<PATH_MAX>,
    ) -> &'static [u8] {
        let parse = |text: &[u8]| if is_off(text) { Some(()) } else { make_absolute(text, path) };
        let given = self.parse(name, &"a path of at most 4084 bytes when made absolute", parse);
        if has_signal && given.is_none() && make_absolute(DEFAULT_PATH, path).is_some() {
            let shown = path.as_slice().escape_ascii();
            say(format_args!("{name} is not set, so heap profiles go to {shown}.PID"));
        } else if has_signal && path.as_slice().is_empty() {
            say(format_args!("{name}_SIGNAL is ignored, because {name} is off"));
        }
        self.show(name, &path.as_slice().escape_ascii());
        path.as_slice()
    }
}

/// Fills `path`, or leaves it empty. The program may change directory before it exits.
#[inline(never)]
fn make_absolute(text: &[u8], path: &mut Bytes<PATH_MAX>) -> Option<()> {
    let mut fill = || {
        if !text.starts_with(b"/") {
            path.push(process::working_directory(&mut [0; PATH_MAX])?).ok()?;
            path.push(b"/").ok()?;
        }
        path.push(text).ok().filter(|()| path.as_slice().len() <= PATH_MAX - PATH_SUFFIX)
    };
    fill().or_else(|| {
        path.truncate(0);
        None
    })
}

#[cfg(test)]
mod tests;
