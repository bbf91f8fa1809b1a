//! The loaded file that holds an address, from the list that the loader keeps for debuggers.
//!
//! `dl_iterate_phdr` takes the loader's lock, and `_dl_find_object` is only in new glibcs. Without
//! the lock, `dlclose` can free the list's entries under us, so each read is checked. The file that
//! is found cannot go away, because its code is on the caller's stack.

use super::memory::{Memory, records};
use crate::os::elf::BUILD_ID_NOTE;
use libc::{Elf64_Ehdr, Elf64_Phdr, PT_DYNAMIC, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE, PT_PHDR};

const DT_DEBUG: usize = 21;

// Offsets in <link.h>'s `struct r_debug` and `struct link_map`.
const R_MAP: usize = 8;
const R_STATE: usize = 24;
const R_LDBASE: usize = 32;
const L_ADDR: usize = 0;
const L_LD: usize = 16;
const L_NEXT: usize = 24;

/// More than any process loads. A freed entry could close a circle.
const MOST_OBJECTS: usize = 1 << 16;

pub struct Object {
    /// What the loader added to the file's addresses.
    bias: usize,
    segments: &'static [Elf64_Phdr],
    pub can_be_unloaded: bool,
}

/// The loader is changing its list, or has not made it yet.
pub struct Unsettled;

impl Object {
    pub fn holding(address: usize) -> Result<Option<Self>, Unsettled> {
        let program = Self::program().ok_or(Unsettled)?;
        if program.segment_at(address).is_some() {
            return Ok(Some(program));
        }
        let (mut memory, Some(list)) = (Memory::new(), program.list()) else { return Ok(None) };
        let library = Self::library(address, list, &mut memory);
        let is_settled = memory.word(list + R_STATE).is_some_and(|state| state as u32 == 0);
        if library.is_some() || is_settled { Ok(library) } else { Err(Unsettled) }
    }

    fn program() -> Option<Self> {
        // SAFETY: reads the auxiliary vector, whose entries name the program's headers.
        let segments: &[Elf64_Phdr] = unsafe {
            let [start, len] = [libc::AT_PHDR, libc::AT_PHNUM].map(|key| libc::getauxval(key));
            records(start as usize, len as usize)?
        };
        let of_type = |kind| segments.iter().find(|segment| segment.p_type == kind);
        // A static program may have no PT_PHDR. Its headers follow the file's.
        let linked_at = match of_type(PT_PHDR) {
            Some(headers) => headers.p_vaddr as usize,
            None => of_type(PT_LOAD)?.p_vaddr as usize + size_of::<Elf64_Ehdr>(),
        };
        let bias = (segments.as_ptr() as usize).wrapping_sub(linked_at);
        Some(Self { bias, segments, can_be_unloaded: false })
    }

    /// The address of the loader's `r_debug`.
    fn list(&self) -> Option<usize> {
        let (words, _) = self.contents(PT_DYNAMIC).next()?.as_chunks();
        let entry = words.chunks_exact(2).find(|entry| entry[0] == DT_DEBUG.to_ne_bytes())?;
        Some(usize::from_ne_bytes(entry[1]))
    }

    fn library(address: usize, list: usize, memory: &mut Memory) -> Option<Self> {
        let (mut entry, loader) = (memory.word(list + R_MAP)?, memory.word(list + R_LDBASE)?);
        // What comes before the loader's own entry was loaded at the start, and stays.
        let (mut nearest, mut can_be_unloaded) = ((0, 0, false), false);
        for _ in 0..MOST_OBJECTS {
            let mut field = |offset| memory.word(entry.wrapping_add(offset));
            let (bias, dynamic) = (field(L_ADDR)?, field(L_LD)?);
            // Past its dynamic section, the address may be another's and the library on its way out.
            if (nearest.0..=address).contains(&bias) && (address < dynamic || !can_be_unloaded) {
                nearest = (bias, dynamic, can_be_unloaded);
            }
            can_be_unloaded |= bias == loader;
            entry = field(L_NEXT)?;
            if entry == 0 {
                break;
            }
        }
        let (bias, dynamic, can_be_unloaded) = nearest;
        // SAFETY: the records hold only integers, and the library stays loaded.
        let segments = unsafe {
            let header = records::<Elf64_Ehdr>(bias, 1)?[0];
            header.e_ident.starts_with(b"\x7fELF").then_some(())?;
            records(bias.wrapping_add(header.e_phoff as usize), header.e_phnum.into())?
        };
        let library = Self { bias, segments, can_be_unloaded };
        let is_listed = library.start_of(library.of_type(PT_DYNAMIC).next()?) == dynamic;
        (is_listed && library.segment_at(address).is_some()).then_some(library)
    }

    fn of_type(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        self.segments.iter().filter(move |segment| segment.p_type == kind)
    }

    fn start_of(&self, segment: &Elf64_Phdr) -> usize {
        self.bias.wrapping_add(segment.p_vaddr as usize)
    }

    fn segment_at(&self, address: usize) -> Option<&Elf64_Phdr> {
        self.of_type(PT_LOAD).find(|segment| {
            address.wrapping_sub(self.start_of(segment)) < segment.p_filesz as usize
        })
    }

    /// The file's bytes from `address` to the end of their segment.
    pub fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let segment = self.segment_at(address).filter(|it| it.p_flags & libc::PF_R != 0)?;
        let len = self.start_of(segment) + segment.p_filesz as usize - address;
        // SAFETY: the loader mapped the segment readable, and the file stays loaded.
        Some(unsafe { core::slice::from_raw_parts(address as *const u8, len) })
    }

    fn contents(&self, kind: u32) -> impl Iterator<Item = &[u8]> {
        self.of_type(kind).filter_map(|segment| {
            self.bytes_from(self.start_of(segment))?.get(..segment.p_filesz as usize)
        })
    }

    /// The `.eh_frame_hdr` section.
    pub fn frame_index(&self) -> Option<&[u8]> {
        self.contents(PT_GNU_EH_FRAME).next()
    }

    /// The address of a word that tells this file from another loaded in its place: in its build
    /// ID, or else at the end of its index.
    pub fn mark(&self) -> Option<usize> {
        let build_id = self.contents(PT_NOTE).find_map(|notes| {
            let at = notes.windows(BUILD_ID_NOTE.len()).position(|it| it == BUILD_ID_NOTE)?;
            notes.get(at + BUILD_ID_NOTE.len()..)?.get(..8)
        });
        let end = build_id.or(self.frame_index())?.as_ptr_range().end as usize;
        Some((end - 8) & !7)
    }
}
