//! The program and its libraries as the loader sees them: what each defines, and is bound to.
//!
//! Unlike `dlsym`, a search here allocates nothing, runs no constructor and leaves `dlerror` alone.

mod rebind;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::slice;
use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SONAME: usize = 14;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STT_NOTYPE: u8 = 0;
const STT_FUNC: u8 = 2;

/// An executable or a library that is linked dynamically.
pub struct Object<'a> {
    base: usize,
    segments: &'a [Elf64_Phdr],
    /// Tags and values.
    dynamic: &'a [[usize; 2]],
    symbols: *const Elf64_Sym,
    strings: *const c_char,
    gnu_hash: Option<usize>,
}

/// The first answer that `visit` gives. The objects come in the order in which they were loaded,
/// which for those that the program starts with is the order in which symbols are searched.
///
/// `visit` runs under a lock of the loader, so it must not call the loader.
pub fn find_map<T>(mut visit: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(&Object) -> bool;
    unsafe extern "C" fn each(info: *mut dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and passes on the visitor from below.
        unsafe { Object::of(&*info).is_some_and(|it| (*visitor.cast::<Visitor>())(&it)).into() }
    }
    let mut answer = None;
    let mut visitor: Visitor = &mut |object| {
        answer = visit(object);
        answer.is_some()
    };
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visitor).cast()) };
    answer
}

pub fn for_each(mut visit: impl FnMut(&Object)) {
    find_map(|object| {
        visit(object);
        None::<()>
    });
}

/// Whether the loader binds `name` to something that comes before hakmem.
pub fn is_taken(name: &CStr) -> bool {
    let decides =
        |it: &Object| if it.is_hakmem() { Some(false) } else { it.function(name).map(|_| true) };
    find_map(decides) == Some(true)
}

impl Object<'_> {
    /// # Safety
    /// `info` is the loader's, and the object stays loaded.
    unsafe fn of(info: &dl_phdr_info) -> Option<Self> {
        let base = info.dlpi_addr as usize;
        // SAFETY: the program headers, and the dynamic section that one names, are in memory.
        let (segments, dynamic) = unsafe {
            let segments = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let dynamic = segments.iter().find(|it| it.p_type == libc::PT_DYNAMIC)?;
            let start = base.wrapping_add(dynamic.p_vaddr as usize) as *const [usize; 2];
            (segments, slice::from_raw_parts(start, dynamic.p_memsz as usize / 16))
        };
        let (symbols, strings) = (core::ptr::null(), core::ptr::null());
        let bare = Self { base, segments, dynamic, symbols, strings, gnu_hash: None };
        Some(Self {
            symbols: bare.table(DT_SYMTAB)? as _,
            strings: bare.table(DT_STRTAB)? as _,
            gnu_hash: bare.table(DT_GNU_HASH),
            ..bare
        })
    }

    fn value(&self, tag: usize) -> Option<usize> {
        self.dynamic.iter().take_while(|it| it[0] != 0).find(|it| it[0] == tag).map(|it| it[1])
    }

    /// glibc adds the base to these entries where it can write to them, and musl never does.
    fn table(&self, tag: usize) -> Option<usize> {
        self.value(tag).map(|at| if self.holds(at) { at } else { self.base.wrapping_add(at) })
    }

    fn segment(&self, kind: u32, address: usize) -> Option<&Elf64_Phdr> {
        let offset = address.wrapping_sub(self.base) as u64;
        let holds = |it: &&Elf64_Phdr| offset.wrapping_sub(it.p_vaddr) < it.p_memsz;
        self.segments.iter().filter(|it| it.p_type == kind).find(holds)
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segment(libc::PT_LOAD, address).is_some()
    }

    /// Whether this code is part of the object.
    pub fn is_hakmem(&self) -> bool {
        self.holds(is_taken as *const () as usize)
    }

    fn string(&self, offset: usize) -> &CStr {
        // SAFETY: the object's own tables give only offsets of strings.
        unsafe { CStr::from_ptr(self.strings.add(offset)) }
    }

    pub fn soname(&self) -> &[u8] {
        self.value(DT_SONAME).map_or(&[], |offset| self.string(offset).to_bytes())
    }

    fn symbol(&self, index: usize) -> Elf64_Sym {
        // SAFETY: the object's own tables give only indices of symbols.
        unsafe { self.symbols.add(index).read() }
    }

    /// The index of the symbol that defines the function `name`.
    fn definition(&self, name: &CStr) -> Option<usize> {
        let defines = |&index: &usize| {
            let symbol = self.symbol(index);
            (symbol.st_info & 0xf == STT_FUNC && symbol.st_shndx != 0 && symbol.st_value != 0)
                && self.string(symbol.st_name as usize) == name
        };
        // SAFETY: each index below is one that the table's own counts allow.
        let word = |table: usize, index| unsafe { *(table as *const u32).add(index) } as usize;
        let Some(table) = self.gnu_hash else {
            // The older table's second word is the number of symbols.
            return (0..word(self.table(DT_HASH)?, 1)).find(defines);
        };
        // A header of four words, a filter of double words, the buckets, and a hash for each symbol
        // from `first` on. A bucket's symbols are adjacent, and its last has an odd hash.
        let [buckets, first, filter] = [0, 1, 2].map(|index| word(table, index));
        let step = |hash: u32, &byte: &u8| hash.wrapping_mul(33).wrapping_add(byte.into());
        let hash = name.to_bytes().iter().fold(5381, step) as usize;
        let start = word(table, 4 + 2 * filter + hash.checked_rem(buckets)?);
        if start == 0 {
            return None;
        }
        let hash_of = |index: usize| word(table, 4 + 2 * filter + buckets + index - first);
        let last = (start..usize::MAX).find(|&index| hash_of(index) % 2 == 1)?;
        (start..=last).filter(|&index| hash_of(index) | 1 == hash | 1).find(defines)
    }

    /// The address of this object's own function `name`, whoever else exports that name.
    pub fn function(&self, name: &CStr) -> Option<usize> {
        Some(self.base.wrapping_add(self.symbol(self.definition(name)?).st_value as usize))
    }

    /// The words that the loader fills with addresses of functions, and each one's symbol.
    fn bindings(&self) -> impl Iterator<Item = (usize, Elf64_Sym)> {
        let relocations = |table, size| match self.table(table).zip(self.value(size)) {
            // SAFETY: the table is in memory. An entry is an offset, a symbol and kind, an addend.
            Some((at, size)) => unsafe {
                slice::from_raw_parts(at as *const [usize; 3], size / 24)
            },
            None => &[],
        };
        // Those without a symbol come first, and are most of them.
        let data =
            relocations(DT_RELA, DT_RELASZ).iter().skip(self.value(DT_RELACOUNT).unwrap_or(0));
        (data.chain(relocations(DT_JMPREL, DT_PLTRELSZ)))
            .map(|&[offset, info, _]| (self.base.wrapping_add(offset), self.symbol(info >> 32)))
            .filter(|(_, it)| it.st_name != 0 && matches!(it.st_info & 0xf, STT_NOTYPE | STT_FUNC))
    }

    /// The functions that this object reaches through the loader.
    pub fn imports(&self) -> impl Iterator<Item = &CStr> {
        self.bindings().map(|(_, symbol)| self.string(symbol.st_name as usize))
    }
}
