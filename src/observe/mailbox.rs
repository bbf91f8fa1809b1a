//! Serving the requests that `hakmem stats`, `trim` and `profile` leave in the process's memory.
//!
//! A request is an operation and two numbers, of which any value is safe. It names no address and
//! no file, and serving it takes only the system calls that allocation does.

mod layout;

use super::{profile, stats::Reading};
use crate::cache::Cache;
use crate::meta::array::Array;
use crate::os::lock::{Lock, Recover, start_afresh};
use crate::upkeep::ALLOCATOR;
use core::ffi::c_int;
use core::fmt::Write;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use layout::{Mailbox, SLOTS, Slot};

// Without `used`, the compiler could see that nothing rings the bell.
#[used]
static MAILBOX: Mailbox = Mailbox {
    magic: layout::MAGIC,
    this: &MAILBOX,
    version: layout::VERSION,
    bell: AtomicUsize::new(0),
    slots: [const {
        Slot {
            request: [const { AtomicUsize::new(0) }; 3],
            asked: AtomicUsize::new(0),
            answered: AtomicUsize::new(0),
            answer: [const { AtomicUsize::new(0) }; 3],
        }
    }; SLOTS],
};

/// The bytes that each slot's `answer` points at.
struct Answers([Answer; SLOTS]);

enum Answer {
    Nothing,
    Text(Array<u8>),
    Words(Array<usize>),
}

static ANSWERS: Lock<Answers> = Lock::new(Answers([const { Answer::Nothing }; SLOTS]));

impl Recover for Answers {
    fn recover(&mut self) {
        start_afresh(self, Self([const { Answer::Nothing }; SLOTS]));
    }
}

#[inline(always)]
pub fn is_rung() -> bool {
    MAILBOX.bell.load(Relaxed) != 0
}

/// For the tick, and the background thread.
#[inline]
pub fn serve() {
    if is_rung() {
        answer_all();
    }
    profile::end_loan_if_due();
}

#[cold]
#[inline(never)]
fn answer_all() {
    // Of the threads that heard the bell, one answers it.
    if MAILBOX.bell.swap(0, Acquire) == 0 {
        return;
    }
    for (slot, kept) in MAILBOX.slots.iter().zip(&mut ANSWERS.lock().0) {
        let ticket = slot.asked.load(Acquire);
        if ticket == slot.answered.load(Relaxed) {
            continue;
        }
        *kept = Answer::Nothing;
        let result = answer(slot.request.each_ref().map(|word| word.load(Relaxed)));
        let errno = result.map(|answer| *kept = answer).err().unwrap_or(0) as usize;
        let words = match kept {
            Answer::Nothing => [errno, 0, 0],
            Answer::Text(text) => [errno, text.as_ptr() as usize, text.len()],
            Answer::Words(words) => [errno, words.as_ptr() as usize, size_of_val(&**words)],
        };
        slot.answer.iter().zip(words).for_each(|(word, value)| word.store(value, Relaxed));
        slot.answered.store(ticket, Release);
    }
}

fn answer([operation, rate, time]: [usize; 3]) -> Result<Answer, c_int> {
    match operation {
        layout::NOTHING => Ok(Answer::Nothing),
        layout::STATS => statistics().map(Answer::Text).ok_or(libc::ENOMEM),
        layout::TRIM => Array::filled(1, ALLOCATOR.trim(Cache::current()).0)
            .map(Answer::Words)
            .ok_or(libc::ENOMEM),
        layout::START_PROFILE => profile::lend(rate, time).map(|()| Answer::Nothing),
        layout::FETCH_PROFILE => profile::hand_over().map(Answer::Words),
        _ => Err(libc::EINVAL),
    }
}

/// Out of line, so that only this request puts a reading on the thread's stack.
#[inline(never)]
fn statistics() -> Option<Array<u8>> {
    let mut text = Array::new();
    write!(text, "{}", Reading::take().json()).ok().map(|()| text)
}
