//! A reading of the heap as text, JSON or `malloc_info`'s XML.

use super::counters::{FREES, HEADERS};
use super::stats::{BinStats, Reading, Stats, ThreadStats, threads};
use crate::config::header::CLASSES;
use crate::config::snapshot::snapshot;
use core::fmt::{self, Display, Formatter, from_fn};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn total_fields(stats: &Stats) -> [(&'static str, u64); 6] {
    let Stats { live, cached, dirty, resident, mapped, peak } = *stats;
    [
        ("live", live),
        ("cached", cached),
        ("dirty", dirty),
        ("resident", resident),
        ("mapped", mapped),
        ("peak", peak),
    ]
    .map(|(name, bytes)| (name, bytes as u64))
}

fn bin_fields(stats: &BinStats) -> [(&'static str, u64); 5] {
    let BinStats { size, alignment, live, cached, unused } = *stats;
    [
        ("size", size),
        ("alignment", alignment),
        ("live", live),
        ("cached", cached),
        ("unused", unused),
    ]
    .map(|(name, count)| (name, count as u64))
}

fn heap_fields(&(count, live): &(usize, usize)) -> [(&'static str, u64); 2] {
    [("count", count as u64), ("live", live as u64)]
}

fn thread_fields(stats: &ThreadStats) -> [(&'static str, u64); 3] {
    [("id", stats.id.into()), ("allocations", stats.allocations), ("cached", stats.cached as u64)]
}

fn class_fields(class: usize) -> [(&'static str, u64); 3] {
    let sum = |paths: &[(&str, u64)]| paths.iter().map(|(_, count)| count).sum();
    [
        ("class", class as u64),
        ("allocs", sum(&HEADERS.read(Some(class)))),
        ("frees", sum(&FREES.read(Some(class)))),
    ]
}

fn joined<T: Display>(
    separator: &'static str,
    items: impl Iterator<Item = T> + Clone,
) -> impl Display {
    from_fn(move |out| {
        let gap = |index: usize| if index == 0 { "" } else { separator };
        items.clone().enumerate().try_for_each(|(index, item)| write!(out, "{}{item}", gap(index)))
    })
}

/// How a format writes a list of named numbers: the separator, and what surrounds name and number.
#[derive(Clone, Copy)]
struct Style(&'static str, [&'static str; 3]);

const TEXT: Style = Style(" ", ["", "=", ""]);
const JSON: Style = Style(",", ["\"", "\":", ""]);
const XML: Style = Style(" ", ["", "=\"", "\""]);

impl Style {
    fn fields<const N: usize>(self, fields: [(&'static str, u64); N]) -> impl Display {
        let Self(separator, [before, between, after]) = self;
        let field = move |(name, number)| {
            from_fn(move |out| write!(out, "{before}{name}{between}{number}{after}"))
        };
        joined(separator, fields.into_iter().map(field))
    }
}

impl Reading {
    /// Lines that each start with `hakmem: `.
    pub fn text(&self) -> impl Display {
        from_fn(|out| {
            writeln!(out, "hakmem: bytes {}", TEXT.fields(total_fields(&self.totals)))?;
            if self.heaps.0 > 0 {
                writeln!(out, "hakmem: heaps {}", TEXT.fields(heap_fields(&self.heaps)))?;
            }
            for bin in self.bins_in_use() {
                writeln!(out, "hakmem: bin {}", TEXT.fields(bin_fields(bin)))?;
            }
            if snapshot().counts() {
                writeln!(out, "hakmem: free_paths {}", TEXT.fields(FREES.read(None)))?;
                writeln!(out, "hakmem: header_paths {}", TEXT.fields(HEADERS.read(None)))?;
                for class in 0..CLASSES {
                    let (frees, headers) = (FREES.read(Some(class)), HEADERS.read(Some(class)));
                    let fields = TEXT.fields(class_fields(class));
                    writeln!(
                        out,
                        "hakmem: {fields} {} {}",
                        TEXT.fields(frees),
                        TEXT.fields(headers)
                    )?;
                }
            }
            Ok(())
        })
    }

    /// One object on one line.
    pub fn json(&self) -> impl Display {
        fn paths(out: &mut Formatter, class: Option<usize>) -> fmt::Result {
            let (frees, headers) =
                (JSON.fields(FREES.read(class)), JSON.fields(HEADERS.read(class)));
            write!(out, r#","free_paths":{{{frees}}},"header_paths":{{{headers}}}"#)
        }
        let bin = |bin| from_fn(move |out| write!(out, "{{{}}}", JSON.fields(bin_fields(bin))));
        let class = |class| {
            from_fn(move |out| {
                write!(out, "{{{}", JSON.fields(class_fields(class)))?;
                paths(out, Some(class))?;
                out.write_str("}")
            })
        };
        from_fn(move |out| {
            let (bytes, bins) =
                (JSON.fields(total_fields(&self.totals)), joined(",", self.bins_in_use().map(bin)));
            write!(out, r#"{{"version":"{VERSION}","bytes":{{{bytes}}},"bins":[{bins}]"#)?;
            write!(out, r#","lazy":{}"#, self.lazy)?;
            write!(out, r#","heaps":{{{}}}"#, JSON.fields(heap_fields(&self.heaps)))?;
            let thread =
                |it| from_fn(move |out| write!(out, "{{{}}}", JSON.fields(thread_fields(it))));
            write!(out, r#","threads":[{}]"#, joined(",", threads().iter().map(thread)))?;
            if snapshot().counts() {
                paths(out, None)?;
                write!(out, r#","classes":[{}]"#, joined(",", (0..CLASSES).map(class)))?;
            }
            out.write_str("}")
        })
    }

    /// The totals that glibc ends its document with, then hakmem's own figures.
    pub fn xml(&self) -> impl Display {
        from_fn(|out| {
            let Stats { live, resident, mapped, .. } = self.totals;
            let free_slots: usize = self.bins_in_use().map(|bin| bin.cached + bin.unused).sum();
            writeln!(out, r#"<malloc version="hakmem-{VERSION}">"#)?;
            writeln!(
                out,
                r#"<total type="rest" count="{free_slots}" size="{}"/>"#,
                resident.saturating_sub(live)
            )?;
            writeln!(out, r#"<system type="current" size="{resident}"/>"#)?;
            writeln!(out, r#"<aspace type="total" size="{mapped}"/>"#)?;
            writeln!(out, "<bytes {}/>", XML.fields(total_fields(&self.totals)))?;
            for bin in self.bins_in_use() {
                writeln!(out, "<bin {}/>", XML.fields(bin_fields(bin)))?;
            }
            writeln!(out, "</malloc>")
        })
    }
}
