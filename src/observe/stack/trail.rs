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
    /// The calling function, which must not return while this is in use.
    #[inline(always)]
    pub fn here() -> Option<Self> {
        let mut words = [0; 3];
        note_caller(&mut words);
        Registers::returning(words[0], words[1], words[2]).map(Self)
    }

    /// Tells most stacks apart, by their depth and by the caller of the first `own` frames.
    #[inline(always)]
    pub fn key(self, own: usize) -> usize {
        let (mut rules, mut memory) = (Rules::new(), Memory::new());
        let outer =
            (0..own).try_fold(self.0, |at, _| caller_of(at, rules.at(at.address), &mut memory));
        scramble(self.0.sp.rotate_left(20) ^ outer.map_or(0, |at| at.address))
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

    /// Whether a walk would give this trail. Only a frame of variable size that still holds old
    /// return addresses can deceive it.
    #[inline(always)]
    pub fn is_current(&self, Start(start): Start) -> bool {
        let mut memory = Memory::new();
        let mut is_there = |&word: &usize| {
            let found = memory.stack_word(start.sp + 8 * (word >> PLACE_SHIFT));
            found
                .and_then(|to| Registers::returning(to, 0, 0))
                .is_some_and(|it| it.address == address(word))
        };
        address(self.0[0]) == start.address
            && self.0[1..].iter().take_while(|&&word| word != 0).all(&mut is_there)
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
