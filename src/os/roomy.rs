//! A way off a signal handler's stack, which may have only a few KiB.

use super::address::{Address, Size};
use super::memory::{Kernel, Linux};
use super::syscall::syscall;
use core::arch::asm;

/// Runs `work` on a stack of 1 MiB, or where it is if there is no memory.
pub fn run(mut work: &mut dyn FnMut()) {
    extern "C" fn call(work: &mut &mut dyn FnMut()) {
        work();
    }
    let Some(stack) = Linux.map(Address(0), Size::mib(1)) else { return work() };
    let set_mask = |mask: u64| {
        let mut old = 0u64;
        let how = libc::SIG_SETMASK as usize;
        let arguments = [how, &raw const mask as usize, &raw mut old as usize, 8];
        // SAFETY: both sets have the kernel's size.
        unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) }.ok().map(|_| old)
    };
    // Another signal would take the handler's stack for unused.
    let mask = set_mask(!0);
    let top = stack.range().end.0;
    // SAFETY: the stack is ours and aligned, and the callee keeps the register with the old pointer.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("xchg rsp, r12", "call {}", "mov rsp, r12", sym call,
            inout("r12") top => _, in("rdi") &mut work, clobber_abi("C"));
        #[cfg(target_arch = "aarch64")]
        asm!("mov x20, sp", "mov sp, x1", "bl {}", "mov sp, x20", sym call,
            out("x20") _, in("x0") &mut work, in("x1") top, clobber_abi("C"));
    }
    mask.and_then(set_mask);
    Linux.discard(stack);
}
