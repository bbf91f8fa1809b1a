//! Raw system calls. They leave `errno` alone, and no other preload can wrap them and allocate.

use core::arch::asm;
use core::ffi::{c_int, c_long};

/// Makes system call `number`. The error is an errno value.
///
/// # Safety
/// The arguments must be valid for that call.
#[inline]
pub unsafe fn syscall<const N: usize>(number: c_long, given: [usize; N]) -> Result<usize, c_int> {
    let mut args = [0; 6];
    args[..N].copy_from_slice(&given);
    let result: isize;
    // SAFETY: the registers are those of syscall(2); the caller vouches for their values.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result,
            in("rdi") args[0], in("rsi") args[1], in("rdx") args[2],
            in("r10") args[3], in("r8") args[4], in("r9") args[5],
            lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") args[0] => result,
            in("x1") args[1], in("x2") args[2], in("x3") args[3],
            in("x4") args[4], in("x5") args[5], options(nostack));
    }
    match result {
        -4095..0 => Err(-result as c_int),
        _ => Ok(result as usize),
    }
}
