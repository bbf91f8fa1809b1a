//! The `HAKMEM_*` variables: their names, the values that they take, and what a bad one says.

use super::{HeaderMode, PATH_MAX, Profile, Purge, Report, Snapshot};
use crate::os::{process, text::Bytes, text::say};
use core::fmt;

/// The spellings of a setting's values. The first one for each value is the one shown.
type Words<T> = &'static [(&'static str, T)];

const BOOLEAN: Words<bool> = &[
    ("1", true),
    ("0", false),
    ("on", true),
    ("off", false),
    ("true", true),
    ("false", false),
    ("yes", true),
    ("no", false),
];
const PROFILES: Words<Profile> = &[
    ("MIXED_TINYV3_C7_SAFE", Profile::Safe),
    ("FAST", Profile::Fast),
    ("LEAN", Profile::Lean),
    ("DEBUG", Profile::Debug),
];
const HEADER_MODES: Words<HeaderMode> =
    &[("FULL", HeaderMode::Full), ("LIGHT", HeaderMode::Light), ("OFF", HeaderMode::Off)];
const REPORTS: Words<Report> = &[("0", Report::Off), ("1", Report::Text), ("json", Report::Json)];
const ON_MISUSE: Words<bool> = &[("abort", true), ("report", false)];
const PURGES: Words<Purge> =
    &[("adaptive", Purge::Adaptive), ("eager", Purge::Eager), ("never", Purge::Never)];
const SIGNALS: Words<i32> = &[
    ("0", 0),
    ("USR1", libc::SIGUSR1),
    ("USR2", libc::SIGUSR2),
    ("SIGUSR1", libc::SIGUSR1),
    ("SIGUSR2", libc::SIGUSR2),
];

/// Room for the `.PID` and the NUL that follow a profile's path.
const PATH_SUFFIX: usize = 12;

/// Reads every variable. The profile's path is copied to `path`.
pub fn read<'a, I: Iterator<Item = &'a [u8]>>(
    environment: impl Fn() -> I,
    path: &'static mut Bytes<PATH_MAX>,
) -> Snapshot {
    let lookup = |name: &str| {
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
    let preset = Snapshot::of(reader.word("HAKMEM_PROFILE", PROFILES, &[], Profile::Safe));
    let header_switch = [(true, HeaderMode::Full), (false, HeaderMode::Off)];
    let report_switch = [(true, Report::Text), (false, Report::Off)];
    let purge_switch = [(true, Purge::Adaptive), (false, Purge::Never)];
    Snapshot {
        hotcold: reader.switch("HAKMEM_FREE_TINY_FAST_HOTCOLD", preset.hotcold),
        c7_ultra: reader.switch("HAKMEM_TINY_C7_ULTRA_ENABLED", preset.c7_ultra),
        larson_fix: reader.switch("HAKMEM_TINY_LARSON_FIX", preset.larson_fix),
        hotfull: reader.switch("HAKMEM_TINY_HEADER_HOTFULL", preset.hotfull),
        header: reader.word("HAKMEM_TINY_HEADER_MODE", HEADER_MODES, &header_switch, preset.header),
        guard: reader.switch("HAKMEM_TINY_GUARD", preset.guard),
        report: reader.word("HAKMEM_STATS", REPORTS, &report_switch, preset.report),
        abort_on_misuse: reader.word("HAKMEM_ON_MISUSE", ON_MISUSE, &[], preset.abort_on_misuse),
        purge: reader.word("HAKMEM_PURGE", PURGES, &purge_switch, preset.purge),
        huge_pages: reader.switch("HAKMEM_HUGE_PAGES", preset.huge_pages),
        heap_profile: reader.path("HAKMEM_HEAP_PROFILE", path),
        sample_bytes: reader.bytes("HAKMEM_HEAP_PROFILE_RATE", preset.sample_bytes),
        dump_signal: reader.signal("HAKMEM_HEAP_PROFILE_SIGNAL"),
        ..preset
    }
}

#[inline(never)]
fn meaning<T: Copy>(words: Words<T>, text: &[u8]) -> Option<T> {
    let word = words.iter().find(|(word, _)| word.as_bytes().eq_ignore_ascii_case(text));
    word.map(|&(_, value)| value)
}

fn number<T: core::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

struct Reader<'a, 'b> {
    lookup: &'b dyn Fn(&str) -> Option<&'a [u8]>,
    verbose: bool,
}

impl Reader<'_, '_> {
    /// The variable's value, unless it is unset or cannot be read; the second gets a warning.
    #[inline(never)]
    fn parse<T>(
        &self,
        name: &str,
        accepted: &dyn fmt::Display,
        parse: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let text = (self.lookup)(name)?;
        let value = parse(text);
        if value.is_none() {
            let shown = text[..text.len().min(80)].escape_ascii();
            say(format_args!("{name}={shown} is not valid; accepted: {accepted}"));
        }
        value
    }

    #[inline(never)]
    fn show(&self, name: &str, value: &dyn fmt::Display) {
        if self.verbose {
            say(format_args!("{name}={value}"));
        }
    }

    /// One of `words`, or a yes or no if `switch` gives those a meaning.
    #[inline(never)]
    fn word<T: Copy + PartialEq>(
        &self,
        name: &str,
        words: Words<T>,
        switch: &[(bool, T)],
        default: T,
    ) -> T {
        let accepted = fmt::from_fn(|out| {
            out.write_str(words[0].0)?;
            words[1..].iter().try_for_each(|(word, _)| write!(out, ", {word}"))
        });
        let parse = |text: &[u8]| {
            let switched = || switch.iter().find(|(on, _)| meaning(BOOLEAN, text) == Some(*on));
            meaning(words, text).or_else(|| switched().map(|&(_, value)| value))
        };
        let value = self.parse(name, &accepted, parse).unwrap_or(default);
        if let Some((word, _)) = words.iter().find(|(_, meaning)| *meaning == value) {
            self.show(name, word);
        }
        value
    }

    fn switch(&self, name: &str, default: bool) -> bool {
        self.word(name, BOOLEAN, &[], default)
    }

    fn bytes(&self, name: &str, default: usize) -> usize {
        let parse = |text: &[u8]| number(text).filter(|bytes| (1..=1 << 40).contains(bytes));
        let value = self
            .parse(name, &"a number of bytes from 1 to 1099511627776", parse)
            .unwrap_or(default);
        self.show(name, &value);
        value
    }

    fn signal(&self, name: &str) -> i32 {
        let parse = |text: &[u8]| {
            let off = || (meaning(BOOLEAN, text) == Some(false)).then_some(0);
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

    /// Made absolute, since the program may change directory before it exits.
    fn path(&self, name: &str, path: &'static mut Bytes<PATH_MAX>) -> &'static [u8] {
        let parse = |text: &[u8]| {
            if meaning(BOOLEAN, text) == Some(false) {
                return Some(());
            }
            if !text.starts_with(b"/") {
                path.push(process::working_directory(&mut [0; PATH_MAX])?).ok()?;
                path.push(b"/").ok()?;
            }
            path.push(text).ok().filter(|()| path.as_slice().len() <= PATH_MAX - PATH_SUFFIX)
        };
        let valid = self.parse(name, &"a path of at most 4084 bytes when made absolute", parse);
        let path: &'static Bytes<PATH_MAX> = path;
        let value = valid.map_or(&[][..], |()| path.as_slice());
        self.show(name, &value.escape_ascii());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::boxed::Box;

    fn snapshot_of(entries: &[&str]) -> Snapshot {
        read(|| entries.iter().map(|entry| entry.as_bytes()), Box::leak(Box::new(Bytes::new())))
    }

    #[test]
    fn a_variable_wins_over_the_profile_and_an_empty_one_does_not() {
        let entries =
            ["HAKMEM_TINY_GUARD= No\r\n", "HAKMEM_TINY_LARSON_FIX= ", "HAKMEM_PROFILE=debug"];
        assert_eq!(
            snapshot_of(&entries),
            Snapshot { guard: false, ..Snapshot::of(Profile::Debug) }
        );
    }

    #[test]
    fn zero_means_off_for_every_variable_that_can_be_off() {
        let entries = ["HAKMEM_TINY_HEADER_MODE=0", "HAKMEM_PURGE=0", "HAKMEM_HEAP_PROFILE=0"];
        let off = Snapshot {
            header: HeaderMode::Off,
            purge: Purge::Never,
            ..Snapshot::of(Profile::Safe)
        };
        assert_eq!(snapshot_of(&entries), off);
    }

    #[test]
    fn bad_values_and_longer_names_leave_the_defaults() {
        let long_path = std::format!("HAKMEM_HEAP_PROFILE=/{}", "x".repeat(4090));
        let entries = [
            "HAKMEM_STATS_X=1",
            "HAKMEM_HEAP_PROFILE_SIGNAL=9",
            "HAKMEM_HEAP_PROFILE_RATE=0",
            &long_path,
        ];
        assert_eq!(snapshot_of(&entries), Snapshot::of(Profile::Safe));
    }
}
