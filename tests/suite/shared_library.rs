//! What `libhakmem.so` exports and needs, and where its code lies.

use std::fs;
use std::sync::LazyLock;

use object::read::elf::{Dyn, ElfFile64};
use object::{Object, ObjectSection, ObjectSymbol, elf};

use crate::harness::build;

const C_FUNCTIONS: &str = "malloc free calloc realloc aligned_alloc memalign posix_memalign valloc \
    pvalloc malloc_usable_size cfree free_sized free_aligned_sized malloc_trim mallinfo mallinfo2 \
    mallopt malloc_stats malloc_info";
const MALLOCX: &str = "mallocx rallocx xallocx sallocx dallocx sdallocx nallocx";
const GLIBC_ALIASES: &str = "__libc_malloc __libc_free __libc_calloc __libc_realloc \
    __libc_memalign __libc_valloc __libc_pvalloc __libc_mallinfo __libc_mallopt";

pub fn library() -> ElfFile64<'static> {
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| fs::read(build::library()).unwrap());
    ElfFile64::parse(BYTES.as_slice()).unwrap()
}

fn exports() -> Vec<&'static str> {
    let library = library();
    let defined = library.dynamic_symbols().filter(|it| it.is_definition());
    defined.map(|it| it.name().unwrap()).collect()
}

fn assert_exported<'a>(names: impl Iterator<Item = &'a str>) {
    let exports = exports();
    let missing: Vec<_> = names.filter(|name| !exports.contains(name)).collect();
    assert!(missing.is_empty(), "not exported: {missing:?}");
}

#[test]
fn exports_the_c_functions_and_their_glibc_aliases() {
    assert_exported(C_FUNCTIONS.split(' ').chain(GLIBC_ALIASES.split(' ')));
}

#[test]
fn exports_the_mallocx_family() {
    assert_exported(MALLOCX.split(' '));
}

#[test]
fn exports_every_function_of_the_header() {
    let header = fs::read_to_string(build::repository().join("include/hakmem.h")).unwrap();
    let declared: Vec<_> = (header.split([' ', '*']))
        .filter_map(|word| Some(word.split_once('(')?.0))
        .filter(|name| name.starts_with("hakmem_"))
        .collect();
    assert!(declared.contains(&"hakmem_version"), "{declared:?}");
    assert_exported(declared.into_iter());
}

#[test]
fn exports_nothing_else() {
    let is_cpp_operator = |name: &str| name.starts_with("_Zn") || name.starts_with("_Zd");
    let is_c_function =
        |name: &str| C_FUNCTIONS.split(' ').chain(MALLOCX.split(' ')).any(|it| it == name);
    let mut others = exports();
    others.retain(|name| !name.starts_with("hakmem_") && !is_cpp_operator(name));
    others.retain(|name| !is_c_function(name.trim_start_matches("__libc_")));
    assert!(others.is_empty(), "also exported: {others:?}");
}

#[test]
fn needs_no_library_but_libc() {
    let library = library();
    let (endian, sections) = (library.endian(), library.elf_section_table());
    let (entries, names) = sections.dynamic(endian, library.data()).unwrap().unwrap();
    let names = sections.strings(endian, library.data(), names).unwrap();
    let needed: Vec<_> = (entries.iter())
        .filter(|entry| entry.tag32(endian) == Some(elf::DT_NEEDED))
        .map(|entry| String::from_utf8_lossy(entry.string(endian, names).unwrap()))
        // The dynamic loader is part of glibc, and in every process already.
        .filter(|name| !name.starts_with("ld-linux"))
        .collect();
    assert_eq!(needed, ["libc.so.6"]);
}

/// `__tls_get_addr` can call `malloc` and `free` itself.
#[test]
fn reaches_its_thread_state_without_the_loader() {
    let library = library();
    let mut names = library.dynamic_symbols().map(|it| it.name().unwrap());
    assert!(!names.any(|name| name == "__tls_get_addr"));
}

#[test]
fn fast_paths_are_in_text_hot() {
    let library = library();
    let hot = library.section_by_name(".text.hot").expect(".text.hot");
    for name in ["malloc", "free"] {
        let symbol = library.dynamic_symbols().find(|it| it.name() == Ok(name));
        assert_eq!(symbol.unwrap().section_index(), Some(hot.index()), "{name}");
    }
}

#[test]
fn cold_helpers_are_in_text_unlikely() {
    let library = library();
    let cold = library.section_by_name(".text.unlikely");
    assert!(cold.is_some_and(|section| section.size() > 0));
}

#[test]
fn header_compiles_cleanly_as_c99_and_as_cpp() {
    for (language, standard) in [("c", "c99"), ("c++", "c++98"), ("c++", "c++17")] {
        let mut compiler = build::compiler(language == "c++");
        compiler.args(["-x", language, &format!("-std={standard}")]);
        compiler.args(["-pedantic", "-Werror", "-fsyntax-only"]);
        // Read twice, to try the include guard too.
        compiler.args(["-include", "hakmem.h"]);
        build::output_of(compiler.arg(build::repository().join("include/hakmem.h")));
    }
}
