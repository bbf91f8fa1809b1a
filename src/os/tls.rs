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
#[inline(always)]
pub fn address() -> usize {
    let address: usize;
    // SAFETY: the psABI's initial-exec sequence, which reads only loader-owned memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {0}, fs:0", concat!("add {0}, [rip + ", symbol!(), "@GOTTPOFF]"),
            out(reg) address, options(nostack, pure, nomem));
        #[cfg(target_arch = "aarch64")]
        asm!(concat!("adrp {0}, :gottprel:", symbol!()),
            concat!("ldr {0}, [{0}, :gottprel_lo12:", symbol!(), "]"),
            "mrs {1}, tpidr_el0", "add {0}, {0}, {1}",
            out(reg) address, out(reg) _, options(nostack, pure, nomem, preserves_flags));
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
