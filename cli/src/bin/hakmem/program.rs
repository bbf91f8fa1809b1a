//! What a file shows about whether a preload can work.

use anyhow::{Context, Result, ensure};
use object::elf::PT_INTERP;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, FileKind, Object, ObjectKind, ReadCache};
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

/// The kernel reads this much of a `#!` line, and follows this many interpreters.
const SHEBANG_BYTES: u64 = 256;
const MOST_INTERPRETERS: usize = 4;

/// The file that a shell would run for `name`.
pub fn resolve(name: &OsStr) -> Result<PathBuf> {
    let found = which::which(name).ok();
    found.with_context(|| format!("{}: not found, or not executable", name.display()))
}

/// Fails unless `library` is a shared library for this machine.
pub fn check_library(library: &Path) -> Result<()> {
    let file = ReadCache::new(File::open(library)?);
    let elf = Elf::parse(&file).ok().filter(|elf| elf.kind() == ObjectKind::Dynamic);
    let elf = elf.context("it is not a 64-bit ELF shared library")?;
    ensure!(is_native(&elf), "it is built for {:?}", elf.architecture());
    Ok(())
}

/// Why `LD_PRELOAD` will not reach `program`, or its interpreter if it is a script.
pub fn preload_obstacle(program: &Path) -> Option<String> {
    let chain = std::iter::successors(Some(program.to_owned()), |file| interpreter(file));
    let binary = chain.take(1 + MOST_INTERPRETERS).last()?;
    let reason = linking_obstacle(&binary).or_else(|| privilege_obstacle(&binary))?;
    Some(format!("{} {reason}", binary.display()))
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let mut words = start.strip_prefix(b"#!")?.split(u8::is_ascii_whitespace);
    Some(OsStr::from_bytes(words.find(|word| !word.is_empty())?).into())
}

fn linking_obstacle(binary: &Path) -> Option<&'static str> {
    let file = ReadCache::new(File::open(binary).ok()?);
    if FileKind::parse(&file).ok()? == FileKind::Elf32 {
        return Some("is a 32-bit program, so the library cannot be preloaded");
    }
    let elf = Elf::parse(&file).ok()?;
    let mut segments = elf.elf_program_headers().iter();
    if !segments.any(|segment| segment.p_type(elf.endian()) == PT_INTERP) {
        return Some("is statically linked, so the library cannot be preloaded");
    }
    (!is_native(&elf)).then_some("is for another architecture, so the library cannot be preloaded")
}

/// The loader ignores the preload when `exec` raises privileges (`AT_SECURE`).
fn privilege_obstacle(binary: &Path) -> Option<&'static str> {
    let mode = fs::metadata(binary).ok()?.mode();
    if mode & libc::S_ISUID != 0 {
        Some("is setuid, so the library cannot be preloaded unless you own that file")
    } else if mode & libc::S_ISGID != 0 {
        Some("is setgid, so the library cannot be preloaded unless that is your group")
    } else if has_capabilities(binary) {
        Some("has file capabilities, so the library cannot be preloaded unless you are root")
    } else {
        None
    }
}

fn has_capabilities(binary: &Path) -> bool {
    CString::new(binary.as_os_str().as_bytes()).is_ok_and(|path| {
        let name = c"security.capability";
        // SAFETY: both strings end in NUL, and a size of 0 asks only for the value's length.
        unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), std::ptr::null_mut(), 0) > 0 }
    })
}

fn is_native(elf: &Elf) -> bool {
    use object::Architecture::{Aarch64, X86_64};
    elf.architecture() == if cfg!(target_arch = "aarch64") { Aarch64 } else { X86_64 }
}
