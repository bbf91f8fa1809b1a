//! Naming the functions at addresses. This opens files, which it finds through /proc: the loader's
//! own list would need its lock.
//!
//! It cannot be left to pprof: the one in Go needs DWARF. `dladdr` knows no static functions.

use super::Mapping;
use crate::meta::array::Array;
use crate::observe::path::Path;
use crate::os::{elf::Elf, mapped::MappedFile, text::File};

/// The process's mappings.
pub struct Maps(Array<u8>);

impl Maps {
    /// As many mappings as can be read: none without /proc.
    pub fn read() -> Self {
        let mut text = Array::new();
        // The first shows nothing once the main thread has ended, and qemu-user imitates only it.
        for path in [c"/proc/self/maps", c"/proc/thread-self/maps"] {
            if text.is_empty()
                && let Ok(file) = File::open(path, libc::O_RDONLY)
            {
                while let Ok(bytes @ [_, ..]) = file.read(&mut [0; 1024])
                    && text.extend(bytes).is_some()
                {}
                file.close();
            }
        }
        Self(text)
    }

    /// In order of address.
    pub fn iter(&self) -> impl Iterator<Item = Mapping<'_>> + Clone {
        Mapping::all(&self.0)
    }
}

/// A mapping's file, and the symbols that a distribution has split off from it.
pub struct Symbols([Option<MappedFile>; 2]);

impl Symbols {
    pub fn of(mapping: &Mapping) -> Self {
        let open = |path: Path| MappedFile::open(path.as_c_str());
        let file = Path::of(mapping.path, "").filter(|_| mapping.is_file()).and_then(open);
        let elf = file.as_ref().and_then(|file| Elf::parse(file.bytes()));
        let debug_file = elf.and_then(|elf| open(Path::of(b"", elf.debug_path()?)?));
        Self([file, debug_file])
    }

    fn files(&self) -> impl Iterator<Item = Elf<'_>> {
        self.0.iter().flatten().filter_map(|file| Elf::parse(file.bytes()))
    }

    pub fn build_id(&self) -> &[u8] {
        self.files().next().and_then(|elf| elf.build_id()).unwrap_or_default()
    }

    /// The address that the file's symbols and line tables use for the code at `offset` in it.
    pub fn address_of(&self, offset: usize) -> Option<usize> {
        self.files().next()?.address_of(offset)
    }

    /// A name for each of the sorted `addresses` in `mapping`, empty if no symbol covers it.
    pub fn names(&self, mapping: &Mapping, addresses: &[usize]) -> Option<Array<&[u8]>> {
        let mut names = Array::filled(addresses.len(), &[][..])?;
        let first = addresses.first().zip(self.files().next());
        if let Some(bias) = first.and_then(|(&at, elf)| elf.bias(at, mapping.offset_of(at))) {
            self.files().for_each(|elf| elf.name(addresses, bias, &mut names));
        }
        Some(names)
    }
}
