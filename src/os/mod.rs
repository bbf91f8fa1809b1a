//! The kernel and the C library: system calls, the lock, the TLS word and text output.

pub mod address;
pub mod c_library;
pub mod clock;
pub mod elf;
pub mod epoch;
pub mod foreign;
pub mod loaded;
pub mod lock;
pub mod mapped;
pub mod memory;
mod presence;
pub mod process;
pub mod protection;
pub mod roomy;
pub mod segv;
mod static_page;
mod syscall;
pub mod system;
pub mod text;
pub mod tls;
