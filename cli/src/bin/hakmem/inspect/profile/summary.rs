//! The call stacks that hold most memory, for those who have no pprof at hand.

use super::symbols::Place;
use crate::inspect::shared::{pprof::ALLOCATING_FUNCTIONS, table::Table};
use crate::inspect::{bytes, printable};
use indicatif::HumanCount;
use regex_lite::Regex;
use std::cmp::Reverse;
use std::collections::HashMap;

const STACKS: usize = 3;
const LINES: usize = 6;

pub struct Holders {
    allocated: u64,
    live: u64,
    /// The bytes, blocks and frames of those that hold most.
    stacks: Vec<(u64, u64, Vec<usize>)>,
}

pub fn holders(table: &Table) -> Holders {
    let sum = |index: usize| {
        table.sites().fold(0, |sum: u64, (values, _)| sum.saturating_add(values[index] as u64))
    };
    let mut sites: Vec<_> = table.sites().filter(|([.., bytes], _)| *bytes > 0).collect();
    sites.sort_by_key(|([.., bytes], _)| Reverse(*bytes));
    let own = |&([.., blocks, bytes], frames): &([usize; 4], &[usize])| {
        (bytes as u64, blocks as u64, frames.to_vec())
    };
    Holders {
        allocated: sum(1),
        live: sum(3),
        stacks: sites.iter().take(STACKS).map(own).collect(),
    }
}

/// The name as pprof shows it: demangled, without parameters.
fn name(place: &Place) -> String {
    let function = printable(&place.function);
    if function.is_empty() {
        return format!("[{}]", printable(&place.object));
    }
    let short = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let as_rust = rustc_demangle::try_demangle(&function).ok().map(|name| format!("{name:#}"));
    let as_cpp = || {
        let symbol = cpp_demangle::Symbol::new(function.as_str()).ok();
        symbol.filter(|_| function.starts_with("_Z"))?.demangle(&short).ok()
    };
    as_rust.or_else(as_cpp).unwrap_or(function)
}

pub fn render(holders: &Holders, places: &HashMap<usize, Vec<Place>>) -> String {
    let allocating = Regex::new(&format!("^({ALLOCATING_FUNCTIONS})$")).expect("a valid pattern");
    let unknown = vec![Place { object: b"unknown".into(), ..Place::default() }];
    let (allocated, live) = (bytes(holders.allocated), bytes(holders.live));
    let mut out = format!("{allocated} were allocated, and {live} of them are still live\n");
    for (size, blocks, frames) in &holders.stacks {
        let noun = if *blocks == 1 { "block" } else { "blocks" };
        out += &format!("\n{} in {} {noun}\n", bytes(*size), HumanCount(*blocks));
        let stack = frames.iter().flat_map(|frame| places.get(frame).unwrap_or(&unknown));
        let stack: Vec<_> = stack.map(|place| (name(place), place)).collect();
        let hidden = stack.iter().rposition(|(name, _)| allocating.is_match(name));
        for (name, place) in stack.iter().skip(hidden.map_or(0, |index| index + 1)).take(LINES) {
            out += &match place.number {
                0 => format!("    {name}\n"),
                number => format!("    {name}  {}:{number}\n", printable(place.file.as_bytes())),
            };
        }
    }
    out
}
