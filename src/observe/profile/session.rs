//! Starting and stopping the profiler. The variables, the program and the `hakmem` command can each
//! start it. The rate changes only under the profile's lock.

use super::{PROFILE, Profile};
use crate::config::snapshot::snapshot;
use crate::config::tuning::{sample_rate, set_sample_rate};
use crate::meta::array::Array;
use crate::os::clock;
use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// When a profile that is lent to a command stops by itself, so that killing the command leaves
/// none running. In milliseconds, and 0 while there is no such time.
static DEADLINE: AtomicUsize = AtomicUsize::new(0);

fn milliseconds() -> usize {
    clock::fine().as_millis() as usize
}

/// `rate` may be 0, for the default.
fn run(profile: &mut Profile, rate: usize, deadline: usize) {
    set_sample_rate(if rate == 0 { snapshot().sample_bytes } else { rate });
    (profile.rate, profile.is_lent) = (sample_rate(), deadline != 0);
    DEADLINE.store(deadline, Relaxed);
}

fn halt() {
    DEADLINE.store(0, Relaxed);
    set_sample_rate(0);
}

/// Starts an empty profile, or changes the rate of the one that runs.
pub fn start(rate: usize) {
    let mut profile = PROFILE.lock();
    let _old = (sample_rate() == 0).then(|| profile.take());
    run(&mut profile, rate, 0);
    drop(profile);
}

/// The profile stays, and still follows the frees of its blocks.
pub fn stop() {
    let _profile = PROFILE.lock();
    if sample_rate() != 0 {
        halt();
    }
}

/// Starts an empty profile for a command, unless the process runs its own.
pub fn lend(rate: usize, length_in_milliseconds: usize) -> Result<(), c_int> {
    let deadline = milliseconds().saturating_add(length_in_milliseconds).max(1);
    let mut profile = PROFILE.lock();
    if sample_rate() != 0 && !profile.is_lent {
        return Err(libc::EALREADY);
    }
    let _old = profile.take();
    run(&mut profile, rate, deadline);
    drop(profile);
    Ok(())
}

/// The profile's words for a command. One that was lent ends here, and its memory is freed.
pub fn hand_over() -> Result<Array<usize>, c_int> {
    let mut profile = PROFILE.lock();
    if !profile.is_lent {
        return profile.words();
    }
    halt();
    let finished = profile.take();
    drop(profile);
    finished.words()
}

#[inline]
pub fn end_loan_if_due() {
    let deadline = DEADLINE.load(Relaxed);
    if deadline != 0 && milliseconds() >= deadline {
        let _profile = PROFILE.lock();
        if DEADLINE.load(Relaxed) == deadline {
            halt();
        }
    }
}
