//! A fiber that allocates, moves to another thread and allocates again, all in one function.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, thread};

#[global_allocator]
static A: hakmem::Hakmem = hakmem::Hakmem;

// SAFETY: zero is a valid `ucontext_t`.
static mut FIBER: libc::ucontext_t = unsafe { mem::zeroed() };
// SAFETY: as above.
static mut THREAD: libc::ucontext_t = unsafe { mem::zeroed() };
static USED_THE_OLD_CACHE: AtomicBool = AtomicBool::new(false);

/// Allocates and frees a block, which is then the next that this thread's cache gives out.
#[inline(always)]
fn next_block() -> usize {
    &raw const *black_box(Box::new(0u64)) as usize
}

extern "C" fn fiber() {
    let on_the_old_thread = next_block();
    // SAFETY: `resume` filled `THREAD`.
    unsafe { libc::swapcontext(&raw mut FIBER, &raw const THREAD) };
    USED_THE_OLD_CACHE.store(next_block() == on_the_old_thread, Relaxed);
}

fn resume() {
    // SAFETY: the fiber is ready or suspended, and one thread at a time gets here.
    assert_eq!(unsafe { libc::swapcontext(&raw mut THREAD, &raw const FIBER) }, 0);
}

fn main() {
    let mut stack = vec![0u8; 1 << 18];
    let mut wrong = 0;
    for _ in 0..100 {
        // SAFETY: no fiber runs now, and the stack outlives this one.
        unsafe {
            assert_eq!(libc::getcontext(&raw mut FIBER), 0);
            FIBER.uc_stack.ss_sp = stack.as_mut_ptr().cast();
            FIBER.uc_stack.ss_size = stack.len();
            FIBER.uc_link = &raw mut THREAD;
            libc::makecontext(&raw mut FIBER, fiber, 0);
        }
        resume();
        thread::spawn(resume).join().unwrap();
        wrong += usize::from(USED_THE_OLD_CACHE.load(Relaxed));
    }
    assert_eq!(wrong, 0, "blocks of 100 that came from the old thread's cache");
}
