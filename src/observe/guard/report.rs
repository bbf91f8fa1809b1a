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
}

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
        // A stack for signals is too small for the demangler.
        let is_cramped = matches!(witness, Witness::Access(libc::ucontext_t { uc_stack, .. })
            if (frames.as_ptr() as usize).wrapping_sub(uc_stack.ss_sp as usize) < uc_stack.ss_size);
        let print = |title, frames: &[usize]| print(title, frames, &maps, !is_cramped);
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
    misuse::conclude();
}

/// Prints a stack from its first frame outside hakmem, with the offsets that `addr2line` takes.
fn print(title: &str, frames: &[usize], maps: &Maps, demangles: bool) {
    let mut depth = 0;
    for &frame in frames.iter().take_while(|&&frame| frame != 0) {
        let mapping = maps.iter().find(|it| it.addresses.contains(&frame) && it.is_file());
        let symbols = mapping.as_ref().map(Symbols::of);
        let found = mapping.as_ref().zip(symbols.as_ref());
        let name = found.and_then(|(mapping, it)| it.names(mapping, &[frame])?.first().copied());
        let name = name.filter(|name| !name.is_empty()).unwrap_or(b"??");
        let is_ours = name.windows(7).any(|it| it == b"6hakmem")
            || mapping.as_ref().is_some_and(|it| it.file_name().starts_with(b"libhakmem.so"));
        if depth == 0 && is_ours {
            continue;
        }
        if depth == 0 {
            say(format_args!("  {title}:"));
        }
        let place = from_fn(|out| match found {
            Some((mapping, symbols)) => {
                let offset = mapping.offset_of(frame);
                write!(
                    out,
                    "{}+{:#x}",
                    text(mapping.path),
                    symbols.address_of(offset).unwrap_or(offset)
                )
            }
            None => write!(out, "{frame:#x}"),
        });
        let show = |name: &[u8]| say(format_args!("    #{depth} {} ({place})", text(name)));
        if demangles {
            demangle::with_readable(name, show)
        } else {
            show(name)
        }
        depth += 1;
    }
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
