//! The kernel and glibc: system calls, the lock, the TLS word and text output.

pub mod elf;
pub mod foreign;
pub mod glibc;
pub mod lock;
pub mod mapped;
pub mod memory;
pub mod process;
mod syscall;
pub mod system;
pub mod text;
pub mod tls;
