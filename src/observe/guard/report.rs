//! The lines that follow a fault's own under `DEBUG` and guard pages: the block, and the stacks.

use super::traces::{self, Trace};
use super::{blocks, demangle, fenced, records::Record};
use crate::config::misuse::{self, Fault};
use crate::config::snapshot::snapshot;
use crate::observe::stack::{self, Maps, Symbols};
use crate::os::{address::Address, text::say};
use core::fmt::{Display, Write, from_fn};

/// What is known of the block that a fault is about.
pub struct Evidence {
    pub block: Address,
    pub size: usize,
    pub is_live: bool,
    /// Of the bad access or pointer, or of the first byte that has changed.
    pub offset: isize,
    /// Those of the allocation and the free.
    pub traces: [Trace; 2],
}

impl Evidence {
    pub fn of(block: Address, record: &Record, offset: isize) -> Self {
        let (size, is_live) = (record.size(), record.is_live());
        Self { block, size, is_live, offset, traces: record.traces().map(traces::get) }
    }
}

/// What the present stack has to do with a fault.
pub enum Witness<'a> {
    /// Nothing: the harm was done earlier.
    None,
    /// It passed the block to hakmem.
    Call,
    Access(&'a libc::ucontext_t),
}

/// Reports a call that was given `address`. Like `misuse::report`, this seldom returns.
#[cold]
#[inline(never)]
pub fn report(fault: Fault, address: Address) {
    let is_damaged = matches!(fault, Fault::Overrun | Fault::Underrun);
    let find =
        || fenced::evidence(address, is_damaged).or_else(|| blocks::evidence(fault, address));
    explain(fault, address, snapshot().explains_misuse().then(find).flatten(), Witness::Call);
    misuse::conclude();
}

/// Prints a fault, and all that the settings ask to be said about it.
#[cold]
#[inline(never)]
pub fn explain(fault: Fault, address: Address, evidence: Option<Evidence>, witness: Witness) {
    misuse::announce(fault, address.0);
    if snapshot().explains_misuse() {
        if let Some(Evidence { block, size, is_live, offset, .. }) = &evidence {
            let state = if *is_live { "live" } else { "freed" };
            say(format_args!(
                "  offset {offset} of a {state} block of {size} bytes at {:#x}",
                block.0
            ));
        }
        let (maps, mut frames) = (Maps::read(), [0; 32]);
        let print = |title, frames: &[usize]| print(title, frames, &maps);
        match witness {
            Witness::None => {}
            Witness::Call => print("found in the call at", stack::capture(&mut frames)),
            Witness::Access(context) => {
                print("accessed at", stack::capture_interrupted(context, &mut frames))
            }
        }
        if let Some(Evidence { traces: [allocated, freed], .. }) = &evidence {
            print("freed at", freed);
            print("allocated at", allocated);
        }
    }
}

/// Prints the program's part of a stack.
fn print(title: &str, frames: &[usize], maps: &Maps) {
    let frames = frames.split(|&frame| frame == 0).next().unwrap_or_default();
    let own = frames.iter().rposition(|&frame| describe(frame, maps, is_own));
    for (depth, &frame) in frames[own.map_or(0, |last| last + 1)..].iter().enumerate() {
        if depth == 0 {
            say(format_args!("  {title}:"));
        }
        describe(frame, maps, |name, file, offset| {
            let (file, plus) = (text(file), if file.is_empty() { "" } else { "+" });
            let show = |name: &[u8]| {
                say(format_args!("    #{depth} {} ({file}{plus}{offset:#x})", text(name)))
            };
            demangle::with_readable(name, show);
        });
    }
}

/// Gives `with` a frame's function, its file if it has one, and the address that `addr2line` takes.
fn describe<T>(frame: usize, maps: &Maps, with: impl FnOnce(&[u8], &[u8], usize) -> T) -> T {
    let Some(mapping) = maps.iter().find(|it| it.addresses.contains(&frame) && it.is_file()) else {
        return with(b"??", b"", frame);
    };
    let (symbols, offset) = (Symbols::of(&mapping), mapping.offset_of(frame));
    let name = symbols.names(&mapping, &[frame]).map(|names| names[0]).filter(|it| !it.is_empty());
    with(name.unwrap_or(b"??"), mapping.path, symbols.address_of(offset).unwrap_or(offset))
}

fn is_own(name: &[u8], file: &[u8], _: usize) -> bool {
    let holds = |text: &[u8], part: &[u8]| text.windows(part.len()).any(|it| it == part);
    holds(name, b"6hakmem5entry") || holds(name, b"$hakmem..entry") || holds(file, b"/libhakmem.so")
}

/// Bytes from a file, with nothing in them that a terminal would obey.
fn text(bytes: &[u8]) -> impl Display {
    from_fn(|out| {
        bytes.utf8_chunks().try_for_each(|chunk| {
            let mut shown = chunk.valid().chars().map(|it| if it.is_control() { '?' } else { it });
            shown.try_for_each(|it| out.write_char(it))?;
            write!(out, "{}", chunk.invalid().escape_ascii())
        })
    })
}
