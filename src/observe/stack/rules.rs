//! How to get from the code at an address to its caller, and a cache of the answers.

use super::eh_frame;
use super::machine::SIGNAL_RETURN;
use super::memory::{Memory, records};
use super::objects::{Object, Unsettled};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Where the *frame* is: the stack pointer that the caller had, which DWARF calls the CFA.
#[derive(Clone, Copy)]
pub enum Kind {
    FromSp = 1,
    FromFp = 2,
    /// Saved at an offset from the frame pointer, which points at the caller's frame pointer.
    Realigned = 4,
    /// In the context that the kernel saved for a signal.
    Signal = 8,
}

/// From the top, in words: the frame's offset, the return address's from the frame (24 bits each),
/// and the frame pointer's from that (11 bits). Then `UNLOADABLE` and the kind. The last two
/// offsets are 0 if the value is still in its register.
#[derive(Clone, Copy)]
pub struct Rule(usize);

const UNLOADABLE: usize = 16;

impl Rule {
    /// The stack ends here.
    const END: Self = Self(0);
    const SIGNAL: Self = Self(Kind::Signal as usize);

    /// The offsets are in bytes. Gives `None` if they do not fit.
    pub fn new(kind: Kind, frame: isize, return_address: isize, fp: isize) -> Option<Self> {
        let field = |bytes: isize, bits: u32| (bytes / 8) as usize & ((1 << bits) - 1);
        let offsets = field(frame, 24) << 40 | field(return_address, 24) << 16 | field(fp, 11) << 5;
        let rule = Self(offsets | kind as usize);
        let kept = (rule.frame_offset(), rule.return_offset(), rule.fp_offset());
        (kept == (frame, return_address, fp)).then_some(rule)
    }

    pub fn is(self, kind: Kind) -> bool {
        self.0 & kind as usize != 0
    }

    pub fn frame_offset(self) -> isize {
        (self.0 as isize >> 40) * 8
    }

    pub fn return_offset(self) -> isize {
        ((self.0 as isize) << 24 >> 40) * 8
    }

    pub fn fp_offset(self) -> isize {
        (self.0 as i16 >> 5) as isize * 8
    }
}

/// A key, a rule, and for code that can be unloaded, the address and value of its file's mark.
/// Threads write entries with no lock. The key mixes in the rule, so a torn entry matches nothing.
struct Entry([AtomicUsize; 4]);

#[repr(align(64))]
struct Set([Entry; 2]);

const SETS: usize = 2048;
static CACHE: [Set; SETS] =
    [const { Set([const { Entry([const { AtomicUsize::new(0) }; 4]) }; 2]) }; SETS];

fn key(address: usize, rule: usize) -> usize {
    address ^ rule.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Entry {
    fn store(&self, words: [usize; 4]) {
        self.0.iter().zip(words).for_each(|(word, value)| word.store(value, Relaxed));
    }
}

/// One walk's view of the cache.
pub struct Rules {
    /// The last mark that was found in its place.
    mark: [usize; 2],
}

impl Rules {
    pub const fn new() -> Self {
        Self { mark: [0; 2] }
    }

    #[inline(always)]
    pub fn at(&mut self, address: usize) -> Rule {
        let set = &CACHE[(address ^ address >> 11) % SETS];
        for entry in &set.0 {
            let rule = entry.0[1].load(Relaxed);
            if entry.0[0].load(Relaxed) == key(address, rule)
                && (rule & UNLOADABLE == 0 || self.is_still_loaded(entry))
            {
                return Rule(rule);
            }
        }
        learn(address, set)
    }

    #[inline(never)]
    fn is_still_loaded(&mut self, entry: &Entry) -> bool {
        let mark @ [address, value] = [2, 3].map(|index| entry.0[index].load(Relaxed));
        if mark != self.mark && Memory::new().word(address) == Some(value) {
            self.mark = mark;
        }
        mark == self.mark
    }
}

#[cold]
#[inline(never)]
fn learn(address: usize, Set([newer, older]): &Set) -> Rule {
    let object = match Object::holding(address) {
        Ok(object) => object,
        Err(Unsettled) => return Rule::END,
    };
    // Neither musl nor aarch64's vDSO describes this code, so it is known by its instructions.
    // SAFETY: they are bytes, and compared at once.
    let next = unsafe { records(address.wrapping_add(1), SIGNAL_RETURN.len()) };
    let Rule(mut rule) = match &object {
        _ if next == Some(&SIGNAL_RETURN[..]) => Rule::SIGNAL,
        Some(object) => eh_frame::rule_at(address, object).unwrap_or(Rule::END),
        None => Rule::END,
    };
    let mark = object.filter(|object| object.can_be_unloaded).and_then(|object| object.mark());
    let value = mark.and_then(|mark| Memory::new().word(mark)).inspect(|_| rule |= UNLOADABLE);
    older.store(newer.0.each_ref().map(|word| word.load(Relaxed)));
    newer.store([key(address, rule), rule, mark.unwrap_or(0), value.unwrap_or(0)]);
    Rule(rule)
}
