//! The kernel and the C library: system calls, the lock, the TLS word and text output.

pub mod c_library;
pub mod elf;
pub mod foreign;
pub mod loaded;
pub mod lock;
pub mod mapped;
pub mod memory;
pub mod process;
mod syscall;
pub mod system;
pub mod text;
pub mod tls;

pub use c_library as glibc;
