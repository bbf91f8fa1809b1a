//! The allocator's files that say what both sides must agree on. Linking the crate would start a
//! second hakmem in the command, which would obey the `HAKMEM_*` variables meant for the program.

#[path = "../../../../../src/os/elf.rs"]
pub mod elf;
#[path = "../../../../../src/observe/mailbox/layout.rs"]
pub mod layout;
#[path = "../../../../../src/observe/stack/mapping.rs"]
mod mapping;
#[path = "../../../../../src/observe/profile/pprof.rs"]
pub mod pprof;
#[path = "../../../../../src/observe/profile/protobuf.rs"]
mod protobuf;
#[path = "../../../../../src/observe/profile/table.rs"]
pub mod table;

pub use mapping::Mapping;

pub type Bytes = Vec<u8>;

impl protobuf::Buffer for Bytes {
    fn empty() -> Self {
        Self::new()
    }

    fn append(&mut self, bytes: &[u8]) -> Option<()> {
        self.extend(bytes);
        Some(())
    }
}
