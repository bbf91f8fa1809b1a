//! Function names from the symbol tables of an ELF file, which may be damaged or not ELF at all.
//! The `hakmem` command builds this file too.

use core::ffi::CStr;
use core::fmt::{Display, from_fn};
use core::ops::Range;
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;
const STT_FUNC: u8 = 2;
/// The magic number, 64 bits, little-endian.
const IDENTITY: &[u8] = b"\x7fELF\x02\x01";
/// The end of a note's header, and its name: NT_GNU_BUILD_ID, "GNU".
pub const BUILD_ID_NOTE: &[u8] = b"\x03\0\0\0GNU\0";

/// # Safety
/// Any bytes are a valid value.
unsafe trait Plain {}
// SAFETY: it holds only integers.
unsafe impl Plain for Elf64_Ehdr {}
// SAFETY: likewise.
unsafe impl Plain for Elf64_Phdr {}
// SAFETY: likewise.
unsafe impl Plain for Elf64_Shdr {}
// SAFETY: likewise.
unsafe impl Plain for Elf64_Sym {}

/// The records in `bytes` from `offset` on.
fn records<T: Plain>(bytes: &[u8], offset: u64) -> impl Iterator<Item = T> {
    let chunks = bytes.get(offset as usize..).unwrap_or_default().chunks_exact(size_of::<T>());
    // SAFETY: the chunk has the size of a `T`, which is `Plain`.
    chunks.map(|chunk| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() })
}

pub struct Elf<'a> {
    bytes: &'a [u8],
    header: Elf64_Ehdr,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = records(bytes, 0).next()?;
        bytes.starts_with(IDENTITY).then_some(Self { bytes, header })
    }

    fn sections(&self) -> impl Iterator<Item = Elf64_Shdr> {
        records(self.bytes, self.header.e_shoff).take(self.header.e_shnum.into())
    }

    fn contents(&self, section: &Elf64_Shdr) -> &'a [u8] {
        let rest = self.bytes.get(section.sh_offset as usize..);
        rest.and_then(|rest| rest.get(..section.sh_size as usize)).unwrap_or_default()
    }

    /// The address that the symbols use for the code at `offset` in the file.
    pub fn address_of(&self, offset: usize) -> Option<usize> {
        let mut segments = records::<Elf64_Phdr>(self.bytes, self.header.e_phoff)
            .take(self.header.e_phnum.into())
            .filter(|segment| segment.p_type == libc::PT_LOAD);
        segments.find_map(|segment| {
            let within = (offset as u64).checked_sub(segment.p_offset)?;
            (within < segment.p_filesz).then_some(segment.p_vaddr.wrapping_add(within) as usize)
        })
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        self.sections()
            .find_map(|section| self.contents(&section).get(8..)?.strip_prefix(BUILD_ID_NOTE))
    }

    /// What the loader added to the symbols, if the code at `offset` in the file is at `address`.
    pub fn bias(&self, address: usize, offset: usize) -> Option<usize> {
        Some(address.wrapping_sub(self.address_of(offset)?))
    }

    /// Where a distribution puts the symbols that it has split off from this file.
    pub fn debug_path(&self) -> Option<impl Display + use<'a>> {
        let (first, rest) = self.build_id()?.split_first()?;
        let rest = from_fn(|out| rest.iter().try_for_each(|byte| write!(out, "{byte:02x}")));
        Some(from_fn(move |out| write!(out, "/usr/lib/debug/.build-id/{first:02x}/{rest}.debug")))
    }

    /// Puts in `names` the function at each of the sorted `addresses` that a symbol covers.
    pub fn name(&self, addresses: &[usize], bias: usize, names: &mut [&'a [u8]]) {
        let index = |at| addresses.partition_point(|address| address.wrapping_sub(bias) < at);
        self.for_each_function(|function, name| {
            let covered = names.get_mut(index(function.start)..index(function.end));
            for known in covered.unwrap_or_default() {
                // Of aliases, the shortest is the familiar one: `strdup`, not `__strdup`.
                if known.is_empty() || name.read().len() < known.len() {
                    *known = name.read();
                }
            }
        });
    }

    /// Calls `visit` with the addresses and the name of each function.
    pub fn for_each_function(&self, mut visit: impl FnMut(Range<usize>, Name<'a>)) {
        for table in self.sections().filter(|it| matches!(it.sh_type, SHT_SYMTAB | SHT_DYNSYM)) {
            let Some(names) = self.sections().nth(table.sh_link as usize) else { continue };
            for symbol in records::<Elf64_Sym>(self.contents(&table), 0) {
                if symbol.st_info & 0xf == STT_FUNC
                    && let Some(name) = self.contents(&names).get(symbol.st_name as usize..)
                {
                    let start = symbol.st_value as usize;
                    visit(start..start.saturating_add(symbol.st_size as usize), Name(name));
                }
            }
        }
    }
}

/// A name that has not been read yet, since most are never needed.
#[derive(Clone, Copy)]
pub struct Name<'a>(&'a [u8]);

impl<'a> Name<'a> {
    /// Without a version, or the suffix of a copy or part that the compiler made of a function.
    pub fn read(self) -> &'a [u8] {
        const SUFFIXES: [&[u8]; 6] =
            [b"@", b".cold", b".constprop.", b".isra.", b".lto_priv.", b".part."];
        let name = CStr::from_bytes_until_nul(self.0).map_or(&[][..], CStr::to_bytes);
        // Rust writes `::` as two dots.
        let ends_at = |&at: &usize| {
            name[at - 1] != b'.' && SUFFIXES.iter().any(|suffix| name[at..].starts_with(suffix))
        };
        &name[..(1..name.len()).find(ends_at).unwrap_or(name.len())]
    }
}

#[cfg(test)]
mod tests {
    use super::{Elf, Name};

    #[test]
    fn versions_and_compilers_suffixes_are_left_out() {
        for name in ["parse\0next", "parse@@V_2\0", "parse.isra.0.cold\0", "parse.cold\0"] {
            assert_eq!(Name(name.as_bytes()).read(), b"parse");
        }
        assert_eq!(Name(b"$LT$a..part..B$GT$\0").read(), b"$LT$a..part..B$GT$");
    }

    /// How many functions have this test module in their name.
    fn own_functions(bytes: &[u8]) -> Option<usize> {
        let (elf, mut count) = (Elf::parse(bytes)?, 0);
        let _ = (elf.build_id(), elf.address_of(bytes.len() / 9));
        elf.for_each_function(|_, name| {
            count +=
                usize::from(str::from_utf8(name.read()).is_ok_and(|it| it.contains("3elf5tests")))
        });
        Some(count)
    }

    #[test]
    fn a_damaged_file_only_loses_names() {
        let mut bytes = std::fs::read("/proc/self/exe").unwrap();
        assert!(own_functions(&bytes).unwrap() > 0);
        assert_eq!(own_functions(&bytes[..63]), None);
        assert_eq!(own_functions(&bytes[..4096]), Some(0));
        let sections = Elf::parse(&bytes).unwrap().header.e_shoff as usize;
        let mut random = fastrand::Rng::with_seed(1);
        while own_functions(&bytes) != Some(0) {
            let at = random.usize(sections..bytes.len());
            bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff);
        }
    }
}
