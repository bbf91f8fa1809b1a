//! Facts about the process that are available from its very first instruction.

use super::syscall::syscall;
use core::ffi::{CStr, c_char};

unsafe extern "C" {
    static environ: *const *const c_char;
    static program_invocation_name: *const c_char;
    /// Where the kernel left `argc`, followed by `argv`, a null, and the environment.
    static __libc_stack_end: *const usize;
}

/// The `NAME=VALUE` entries, or none in a setuid or setgid process.
///
/// This does not call `getenv`, which another preload may wrap. Use the entries at once.
pub fn trusted_environment() -> impl Iterator<Item = &'static [u8]> {
    // SAFETY: both arrays end in a null, and hold C strings. `environ` is unset until libc's
    // constructor has run; until then the one on the initial stack is the environment.
    unsafe {
        let secure = libc::getauxval(libc::AT_SECURE) != 0;
        let mut entries = environ;
        if entries.is_null() {
            entries = __libc_stack_end.add(*__libc_stack_end + 2).cast();
        }
        (0..)
            .map(move |index| *entries.add(index))
            .take_while(move |entry| !secure && !entry.is_null())
            .map(|entry| CStr::from_ptr(entry).to_bytes())
    }
}

/// libc's constructor sets both of these variables, and a program seldom changes both.
///
/// # Safety
/// `argv` is what a constructor was given.
pub unsafe fn libc_has_started(argv: *const *const c_char) -> bool {
    // SAFETY: `argv` has at least its closing null. The pointers are only compared.
    unsafe { !environ.is_null() || !argv.is_null() && program_invocation_name == *argv }
}

/// The top of the main thread's stack.
pub fn stack_top() -> usize {
    // SAFETY: the loader sets it before any other code runs.
    unsafe { __libc_stack_end as usize }
}

/// Bits that vary as much as the kernel's layout randomisation does. `AT_RANDOM` is not used
/// because glibc makes its stack canary from it.
pub fn layout_entropy() -> usize {
    scramble(scramble(stack_top()) ^ layout_entropy as *const () as usize)
}

/// Spreads every bit of `value` over the result.
pub fn scramble(value: usize) -> usize {
    let product = value as u128 * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as usize ^ product as usize
}

pub fn id() -> usize {
    // SAFETY: takes no arguments.
    unsafe { syscall(libc::SYS_getpid, []) }.unwrap_or(0)
}

/// Writes the working directory to `buffer`, and returns it.
pub fn working_directory(buffer: &mut [u8]) -> Option<&[u8]> {
    // SAFETY: the kernel writes at most the buffer's length, and counts the closing NUL.
    let len = unsafe { syscall(libc::SYS_getcwd, [buffer.as_mut_ptr() as usize, buffer.len()]) };
    Some(&buffer[..len.ok()? - 1])
}
