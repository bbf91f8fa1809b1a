//! Two words of initial-exec TLS.
//!
//! `thread_local!` in a shared library calls `__tls_get_addr`, which is slow and may call `free`.
//! So little fits the static TLS that glibc keeps spare, so `dlopen` works.

use core::arch::asm;

/// The word's symbol. It carries the version so that two releases can share a binary.
macro_rules! symbol {
    () => {
        concat!(
            "hakmem_tls_",
            env!("CARGO_PKG_VERSION_MAJOR"),
            "_",
            env!("CARGO_PKG_VERSION_MINOR")
        )
    };
}

/// Defines the words. In every new thread the first holds the address of the static `$initial`.
macro_rules! define_word {
    ($initial:path) => {
        core::arch::global_asm!(
            ".pushsection .tdata,\"awT\",@progbits",
            ".p2align 3",
            concat!(".globl ", $crate::os::tls::symbol!()),
            concat!(".hidden ", $crate::os::tls::symbol!()),
            concat!(".type ", $crate::os::tls::symbol!(), ",@object"),
            concat!($crate::os::tls::symbol!(), ": .8byte {}, 0"),
            ".popsection",
            sym $initial,
        );
    };
}
pub(crate) use {define_word, symbol};

/// The address of this thread's word. No two living threads share it.
///
/// It is `readonly`, not `nomem`, so that the compiler reads it again after any call: a fiber may
/// come back from one on another thread.
#[inline(always)]
pub fn address() -> usize {
    let address: usize;
    // SAFETY: the psABI's initial-exec sequence, which reads only loader-owned memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {0}, fs:0", concat!("add {0}, [rip + ", symbol!(), "@GOTTPOFF]"),
            out(reg) address, options(nostack, pure, readonly));
        #[cfg(target_arch = "aarch64")]
        asm!(concat!("adrp {0}, :gottprel:", symbol!()),
            concat!("ldr {0}, [{0}, :gottprel_lo12:", symbol!(), "]"),
            "mrs {1}, tpidr_el0", "add {0}, {0}, {1}",
            out(reg) address, out(reg) _, options(nostack, pure, readonly, preserves_flags));
    }
    address
}

#[inline(always)]
pub fn get() -> usize {
    let word: usize;
    // SAFETY: the word exists in every thread, and only that thread uses it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(concat!("mov {0}, [rip + ", symbol!(), "@GOTTPOFF]"), "mov {0}, fs:[{0}]",
            out(reg) word, options(nostack, pure, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        {
            word = *(address() as *const usize);
        }
    }
    word
}

/// The second word, which starts as 0. Use it at once.
pub fn spare() -> &'static core::cell::Cell<usize> {
    // SAFETY: as in `get`; the reference cannot leave the thread.
    unsafe { &*(address() as *const core::cell::Cell<usize>).add(1) }
}

pub fn set(word: usize) {
    // SAFETY: as in `get`.
    unsafe { *(address() as *mut usize) = word };
}

// musl has no `swapcontext`.
#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use core::mem::zeroed;
    use std::thread;

    #[test]
    fn the_address_is_read_again_after_a_fiber_has_moved() {
        // SAFETY: zero is a valid context.
        static mut CONTEXTS: [libc::ucontext_t; 2] = unsafe { zeroed() };
        static mut SEEN: [usize; 2] = [0; 2];
        const FIBER: usize = 0;
        const THREAD: usize = 1;

        fn switch(from: usize, to: usize) {
            // SAFETY: the target has been filled, and one thread at a time runs.
            unsafe { libc::swapcontext(&raw mut CONTEXTS[from], &raw const CONTEXTS[to]) };
        }
        extern "C" fn fiber() {
            let before = core::hint::black_box(super::address());
            switch(FIBER, THREAD);
            // SAFETY: the only other user waits for this thread.
            unsafe { SEEN = [before, super::address()] };
            switch(FIBER, THREAD);
        }

        let mut stack = std::vec![0u8; 1 << 16];
        // SAFETY: the stack outlives the fiber, which never returns.
        let [before, after] = unsafe {
            let context = &raw mut CONTEXTS[FIBER];
            libc::getcontext(context);
            (*context).uc_stack.ss_sp = stack.as_mut_ptr().cast();
            (*context).uc_stack.ss_size = stack.len();
            libc::makecontext(context, fiber, 0);
            switch(THREAD, FIBER);
            thread::spawn(|| switch(THREAD, FIBER)).join().unwrap();
            SEEN
        };
        assert_ne!(before, after);
    }
}
