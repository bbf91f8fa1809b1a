//! Blocks of other allocators. All of this may allocate: call it outside our locks.

mod allocator;
pub mod jemalloc;

pub use allocator::Allocator;

use super::c_library::{is_lent_record, keeping_errno, object_at};
use super::memory::MIB;
use super::process;
use allocator::Functions;
use core::ffi::c_int;
use core::mem::transmute;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub static MIMALLOC: Allocator = Allocator::new(
    &[c"mi_free", c"mi_usable_size", c"mi_is_in_heap_region", c"mi_check_owned"],
    |[_, _, in_region, ..], address| ask(in_region, address) as u8 != 0,
);

pub static TCMALLOC: Allocator = Allocator::new(
    &[c"tc_free", c"tc_malloc_size", c"MallocExtension_GetOwnership"],
    |[_, _, ownership, ..], address| ask(ownership, address) as c_int == TCMALLOC_OWNED,
);
const TCMALLOC_OWNED: c_int = 1;

/// Libraries that are opened with `RTLD_DEEPBIND` call it. It cannot tell its blocks from others.
static GLIBC: Allocator = Allocator::new(
    &[c"free", c"malloc_usable_size", c"mallinfo", c"gnu_get_libc_version"],
    |_, _| false,
);

/// The owner of the record that hakmem lends to glibc. It has no functions, so `free` does nothing.
static LENDER: Allocator = Allocator::new(&[], |_, _| false);

/// Calls a function that takes any address. A short result leaves the word's other bits undefined.
fn ask(function: usize, address: usize) -> usize {
    // SAFETY: the callers name such functions.
    unsafe { transmute::<usize, extern "C" fn(usize) -> usize>(function)(address) }
}

/// Whether glibc's own malloc has ever been seen to hold memory.
fn glibc_is_in_use([_, _, mallinfo, ..]: Functions) -> bool {
    static SEEN: AtomicBool = AtomicBool::new(false);
    if !SEEN.load(Relaxed) {
        // SAFETY: that is the signature of `mallinfo`.
        let info = unsafe { transmute::<usize, extern "C" fn() -> [c_int; 10]>(mallinfo)() };
        let [arena, _, _, mapped_blocks, ..] = info;
        SEEN.fetch_or(arena != 0 || mapped_blocks != 0, Relaxed);
    }
    SEEN.load(Relaxed)
}

fn is_on_main_stack(address: usize) -> bool {
    // The kernel keeps other mappings at least 128 MiB below the top of the stack.
    process::stack_top().wrapping_sub(address) < 8 * MIB
}

/// The allocator that says that `address` is its own, or else the only one that may have it.
fn owner(address: usize) -> Option<&'static Allocator> {
    if is_lent_record(address) {
        return Some(&LENDER);
    }
    let claims = |it: &&Allocator| it.claims(address);
    if let Some(owner) = [&MIMALLOC, &TCMALLOC, &jemalloc::JEMALLOC].into_iter().find(claims) {
        return Some(owner);
    }
    if is_on_main_stack(address) || object_at(address).is_some() {
        return None;
    }
    // mimalloc's map of regions leaves out high addresses, where its largest blocks lie.
    if MIMALLOC.found().is_some_and(|[.., in_own_heap, _]| ask(in_own_heap, address) as u8 != 0) {
        return Some(&MIMALLOC);
    }
    if GLIBC.load().is_some_and(glibc_is_in_use) {
        return address.is_multiple_of(16).then_some(&GLIBC);
    }
    // One may have been opened since start. This comes last so that no valid `free` keeps searching:
    // a `fork` during a search leaves the child with the loader's list locked.
    let opened = [&MIMALLOC, &TCMALLOC].into_iter().filter(|it| it.load().is_some()).find(claims);
    opened.or_else(|| jemalloc::has_unseen_block(address).then_some(&jemalloc::JEMALLOC))
}

/// A block of glibc's malloc, jemalloc, mimalloc or tcmalloc.
#[derive(Clone, Copy)]
pub struct ForeignBlock {
    address: usize,
    owner: &'static Allocator,
}

impl ForeignBlock {
    /// Takes `address` as another allocator's block unless it plainly cannot be one.
    #[cold]
    pub fn recognise(address: usize) -> Option<Self> {
        let owner = address.is_multiple_of(8).then(|| keeping_errno(|| owner(address)))??;
        Some(Self { address, owner })
    }

    /// Calls one of the owner's functions on the block. Only jemalloc's take the flag, and it keeps
    /// the block out of a cache that could outlive the block's arena.
    fn call(self, choose: fn(Functions) -> usize) -> usize {
        // SAFETY: both callees take one block. On both targets a spare argument is ignored, and a
        // missing result only leaves the register meaningless.
        let call = |functions| unsafe {
            let function =
                transmute::<usize, extern "C" fn(usize, c_int) -> usize>(choose(functions));
            function(self.address, jemalloc::NO_CACHE)
        };
        keeping_errno(|| self.owner.found().map_or(0, call))
    }

    pub fn usable_size(self) -> usize {
        self.call(|[_, usable_size, ..]| usable_size)
    }

    pub fn free(self) {
        self.call(|[free, ..]| free);
    }
}
