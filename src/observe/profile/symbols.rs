//! Naming the functions at addresses in a mapping.
//!
//! This cannot be left to pprof: the one in Go needs DWARF and misplaces position-independent
//! code. `dladdr` knows no static functions.

use super::maps::Mapping;
use super::path::Path;
use crate::meta::array::Array;
use crate::os::{elf::Elf, mapped::MappedFile};
use core::fmt::from_fn;

/// A mapping's file, and the symbols that a distribution has split off from it.
pub struct Symbols([Option<MappedFile>; 2]);

fn open_debug_file(file: &MappedFile) -> Option<MappedFile> {
    let (first, rest) = Elf::parse(file.bytes())?.build_id()?.split_first()?;
    let rest = from_fn(|out| rest.iter().try_for_each(|byte| write!(out, "{byte:02x}")));
    let path = Path::of(b"/usr/lib/debug/.build-id/", format_args!("{first:02x}/{rest}.debug"))?;
    MappedFile::open(path.as_c_str())
}

impl Symbols {
    pub fn of(mapping: &Mapping) -> Self {
        let path = Path::of(mapping.path, "").filter(|_| mapping.path.starts_with(b"/"));
        let file = path.and_then(|path| MappedFile::open(path.as_c_str()));
        let debug_file = file.as_ref().and_then(open_debug_file);
        Self([file, debug_file])
    }

    fn files(&self) -> impl Iterator<Item = Elf<'_>> {
        self.0.iter().flatten().filter_map(|file| Elf::parse(file.bytes()))
    }

    /// A name for each of the sorted `addresses` in `mapping`, empty if no symbol covers it.
    pub fn names(&self, mapping: &Mapping, addresses: &[usize]) -> Option<Array<&[u8]>> {
        let mut names = Array::filled(addresses.len(), &[][..])?;
        let shift = addresses.first().zip(self.files().next()).and_then(|(&first, elf)| {
            let offset = first - mapping.addresses.start + mapping.file_offset;
            Some(elf.address_of(offset)?.wrapping_sub(first))
        });
        let Some(shift) = shift else { return Some(names) };
        let index = |at| addresses.partition_point(|address| address.wrapping_add(shift) < at);
        for elf in self.files() {
            elf.for_each_function(|function, name| {
                let covered = names.get_mut(index(function.start)..index(function.end));
                for known in covered.unwrap_or_default() {
                    // Of aliases, the shortest is the familiar one: `strdup`, not `__strdup`.
                    if known.is_empty() || name.read().len() < known.len() {
                        *known = name.read();
                    }
                }
            });
        }
        Some(names)
    }
}
