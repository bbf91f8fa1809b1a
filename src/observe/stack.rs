//! Call stacks: capturing them, and naming their addresses.
//!
//! The unwinder follows each file's `.eh_frame`. It takes no lock, allocates nothing and keeps
//! `errno`, so it may run inside `dlopen`, another unwinder or a signal handler. A stack ends at
//! the first frame that it has no rule for, such as a JIT compiler's.
//!
//! A frame is an address inside the instruction that was running: one less than a return address.

mod eh_frame;
mod machine;
mod mapping;
mod memory;
mod names;
mod objects;
mod rules;
#[cfg(test)]
mod tests;
mod trail;

pub use mapping::Mapping;
pub use names::{Maps, Symbols};
pub use trail::{Start, Trail};

use machine::Registers;
use memory::Memory;
use rules::{Kind, Rule, Rules};

/// Fills `frames` from the caller outwards, as far as there is room, and returns the part filled.
#[inline(always)]
pub fn capture(frames: &mut [usize]) -> &[usize] {
    // SAFETY: the pointer and the length are a slice's.
    let len = unsafe { machine::walk_from_caller(frames.as_mut_ptr(), frames.len()) };
    &frames[..len]
}

/// Like `capture`, from the instruction that a signal interrupted.
pub fn capture_interrupted<'a>(context: &libc::ucontext_t, frames: &'a mut [usize]) -> &'a [usize] {
    let start = Registers::interrupted(&raw const *context as usize, &mut Memory::new());
    let len = start.map_or(0, |start| walk(start, frames));
    &frames[..len]
}

/// Where `machine::walk_from_caller` jumps to.
///
/// # Safety
/// `frames` and `len` are a slice's.
unsafe extern "C" fn walk_from(
    frames: *mut usize,
    len: usize,
    return_address: usize,
    sp: usize,
    fp: usize,
) -> usize {
    // SAFETY: the caller's promise.
    let frames = unsafe { core::slice::from_raw_parts_mut(frames, len) };
    Registers::returning(return_address, sp, fp).map_or(0, |start| walk(start, frames))
}

#[inline(always)]
fn walk(mut at: Registers, frames: &mut [usize]) -> usize {
    let (mut rules, mut memory) = (Rules::new(), Memory::new());
    for (index, frame) in frames.iter_mut().enumerate() {
        *frame = at.address;
        match caller_of(at, rules.at(at.address), &mut memory) {
            Some(caller) => at = caller,
            None => return index + 1,
        }
    }
    frames.len()
}

#[inline(always)]
fn caller_of(at: Registers, rule: Rule, memory: &mut Memory) -> Option<Registers> {
    let (mut fp, offset) = (at.fp, rule.frame_offset());
    let frame = if rule.is(Kind::FromSp) {
        at.sp.wrapping_add_signed(offset)
    } else if rule.is(Kind::FromFp) {
        fp.wrapping_add_signed(offset)
    } else if rule.is(Kind::Realigned) {
        fp = memory.stack_word(fp)?;
        memory.stack_word(at.fp.wrapping_add_signed(offset))?
    } else if rule.is(Kind::Signal) {
        return Registers::interrupted(at.sp.wrapping_add(machine::CONTEXT_OFFSET), memory);
    } else {
        return None;
    };
    let saved = frame.wrapping_add_signed(rule.return_offset());
    if rule.fp_offset() != 0 {
        fp = memory.stack_word(saved.wrapping_add_signed(rule.fp_offset()))?;
    }
    let return_address = if saved == frame { at.link } else { memory.stack_word(saved)? };
    Registers::returning(return_address, frame, fp)
}
