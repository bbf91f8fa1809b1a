//! A short stack together with where each frame was found. Checking that the stack is still the
//! same takes loads that do not wait for each other, and so far less time than another walk.

use super::caller_of;
use super::machine::{Registers, note_caller};
use super::memory::Memory;
use super::rules::{Kind, Rules};
use crate::os::process::scramble;

const DEPTH: usize = 16;
/// Above an address: how many words from the first frame's stack pointer its return address lay.
const PLACE_SHIFT: u32 = 48;

/// Frames from the innermost outwards, then zeros.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Trail([usize; DEPTH]);

/// Where a walk starts.
#[derive(Clone, Copy)]
pub struct Start(Registers);

impl Start {
    /// The calling function's registers, which are good until it returns.
    #[inline(always)]
    pub fn note(words: &mut [usize; 3]) -> &[usize; 3] {
        note_caller(words);
        words
    }

    #[inline(always)]
    pub fn at(&[return_address, sp, fp]: &[usize; 3]) -> Option<Self> {
        Registers::returning(return_address, sp, fp).map(Self)
    }

    pub fn stack_pointer(self) -> usize {
        self.0.sp
    }
}

impl Trail {
    pub fn walk(Start(start): Start) -> Self {
        let (mut rules, mut memory, mut trail) = (Rules::new(), Memory::new(), Self::default());
        let (mut at, mut place) = (start, 0);
        for word in &mut trail.0 {
            *word = place << PLACE_SHIFT | address(at.address);
            let rule = rules.at(at.address);
            let Some(caller) = caller_of(at, rule, &mut memory) else { break };
            let words =
                caller.sp.wrapping_add_signed(rule.return_offset()).wrapping_sub(start.sp) / 8;
            // No return address lies at place 0, so such a trail is never found again.
            place = if rule.is(Kind::Signal) || words > u16::MAX.into() { 0 } else { words };
            at = caller;
        }
        trail
    }

    /// The depth at which a walk would first leave this trail, and the word that it would find there.
    /// Only a frame of variable size that still holds old return addresses can deceive this.
    #[inline(always)]
    pub fn parting(&self, Start(start): Start) -> Option<(usize, usize)> {
        if self.0[0] != start.address {
            return Some((0, start.address));
        }
        let mut memory = Memory::new();
        for (depth, &word) in self.0.iter().enumerate().skip(1).take_while(|(_, word)| **word != 0)
        {
            let found = memory.stack_word(start.sp + 8 * (word >> PLACE_SHIFT)).unwrap_or(0);
            if Registers::returning(found, 0, 0).is_none_or(|it| it.address != address(word)) {
                return Some((depth, found));
            }
        }
        None
    }

    pub fn hash(&self) -> usize {
        self.0.iter().fold(0, |hash, word| scramble(hash ^ word))
    }

    pub fn frames(&self) -> [usize; DEPTH] {
        self.0.map(address)
    }
}

#[inline(always)]
fn address(word: usize) -> usize {
    word & ((1 << PLACE_SHIFT) - 1)
}
