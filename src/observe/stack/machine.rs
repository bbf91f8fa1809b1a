//! What the unwinder knows about each processor and its signal frames.

use super::memory::Memory;
use core::arch::naked_asm;
use core::mem::offset_of;

pub use target::{CONTEXT_OFFSET, DWARF_FP, DWARF_SP, SIGNAL_RETURN};

#[cfg(target_arch = "x86_64")]
mod target {
    pub const DWARF_FP: usize = 6;
    pub const DWARF_SP: usize = 7;
    /// The code that a signal handler returns to: `mov rax, 15; syscall`.
    pub const SIGNAL_RETURN: [u8; 9] = *b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
    /// From the stack pointer there to the `ucontext_t`.
    pub const CONTEXT_OFFSET: usize = 0;
    /// Which words of `mcontext_t` are the program counter, the stack pointer and the frame pointer.
    pub const SAVED: [usize; 3] = [16, 15, 10];
    pub const SAVED_LINK: Option<usize> = None;

    pub fn without_signature(address: usize) -> usize {
        address
    }
}

#[cfg(target_arch = "aarch64")]
mod target {
    pub const DWARF_FP: usize = 29;
    pub const DWARF_SP: usize = 31;
    /// `mov x8, 139; svc 0`.
    pub const SIGNAL_RETURN: [u8; 8] = *b"\x68\x11\x80\xd2\x01\0\0\xd4";
    pub const CONTEXT_OFFSET: usize = size_of::<libc::siginfo_t>();
    /// The fault's address comes before `x0`.
    pub const SAVED: [usize; 3] = [33, 32, 30];
    pub const SAVED_LINK: Option<usize> = Some(31);

    /// Undoes pointer authentication.
    pub fn without_signature(mut address: usize) -> usize {
        // SAFETY: this is `xpaclri`, which changes only `x30`, and older processors ignore it.
        unsafe { core::arch::asm!("hint 7", inout("x30") address, options(nostack, pure, nomem)) };
        address
    }
}

/// All that the rules need of a frame.
#[derive(Clone, Copy)]
pub struct Registers {
    pub address: usize,
    pub sp: usize,
    pub fp: usize,
    /// The link register, which is known only where a signal interrupted. Otherwise 0.
    pub link: usize,
}

impl Registers {
    /// The frame that a call returns to. The outermost one may return to 0.
    #[inline(always)]
    pub fn returning(to: usize, sp: usize, fp: usize) -> Option<Self> {
        let address = target::without_signature(to).saturating_sub(1);
        (address != 0).then_some(Self { address, sp, fp, link: 0 })
    }

    /// The frame that the `ucontext_t` at `context` describes.
    #[inline(always)]
    pub fn interrupted(context: usize, memory: &mut Memory) -> Option<Self> {
        let saved = context.wrapping_add(offset_of!(libc::ucontext_t, uc_mcontext));
        let mut read = |index: usize| memory.stack_word(saved.wrapping_add(8 * index));
        let [address, sp, fp] = target::SAVED;
        let link = target::SAVED_LINK.map_or(Some(0), &mut read)?;
        Some(Self { address: read(address)?, sp: read(sp)?, fp: read(fp)?, link })
    }
}

/// Adds the caller's registers to the arguments, and jumps to `walk_from`.
///
/// # Safety
/// As for `walk_from`.
#[unsafe(naked)]
pub unsafe extern "C" fn walk_from_caller(frames: *mut usize, len: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("mov rdx, [rsp]", "lea rcx, [rsp + 8]", "mov r8, rbp", "jmp {}", sym super::walk_from);
    // The hint marks a target for indirect calls.
    #[cfg(target_arch = "aarch64")]
    naked_asm!("hint 34", "mov x2, x30", "mov x3, sp", "mov x4, x29", "b {}", sym super::walk_from);
}

/// Stores the return address, and the caller's stack pointer and frame pointer.
#[unsafe(naked)]
pub extern "C" fn note_caller(words: &mut [usize; 3]) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "mov rax, [rsp]",
        "mov [rdi], rax",
        "lea rax, [rsp + 8]",
        "mov [rdi + 8], rax",
        "mov [rdi + 16], rbp",
        "ret"
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!("hint 34", "mov x1, sp", "stp x30, x1, [x0]", "str x29, [x0, 16]", "ret");
}
