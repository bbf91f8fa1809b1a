//! Facts about the process that are available from its very first instruction.

use super::{c_library, syscall::syscall};
use core::ffi::CStr;

pub use c_library::stack_top;

/// The `NAME=VALUE` entries, or none in a setuid or setgid process.
///
/// This does not call `getenv`, which another preload may wrap. Use the entries at once.
pub fn trusted_environment() -> impl Iterator<Item = &'static [u8]> {
    let entries = c_library::environment();
    // SAFETY: the array ends in a null, and holds C strings.
    unsafe {
        let trusted = !entries.is_null() && libc::getauxval(libc::AT_SECURE) == 0;
        (0..)
            .map_while(move |index| trusted.then(|| *entries.add(index)))
            .take_while(|entry| !entry.is_null())
            .map(|entry| CStr::from_ptr(entry).to_bytes())
    }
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

pub fn is_main_thread() -> bool {
    // SAFETY: takes no arguments.
    Ok(id()) == unsafe { syscall(libc::SYS_gettid, []) }
}

/// Writes the working directory to `buffer`, and returns it.
pub fn working_directory(buffer: &mut [u8]) -> Option<&[u8]> {
    // SAFETY: the kernel writes at most the buffer's length, and counts the closing NUL.
    let len = unsafe { syscall(libc::SYS_getcwd, [buffer.as_mut_ptr() as usize, buffer.len()]) };
    Some(&buffer[..len.ok()? - 1])
}
