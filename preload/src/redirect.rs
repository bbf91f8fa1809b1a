//! Lets mimalloc's and tcmalloc's own functions take hakmem's blocks.
//!
//! A program that is linked to one of them may pass what `malloc` gave it to `mi_free` or `tc_free`.
//! Exporting those names would also capture the calls of every library that has a private copy of
//! the allocator, and mislead programs that look for one. So they are redirected at start, and only
//! where hakmem has displaced that allocator's `malloc`.

use allocator::internal::{self as heap, Allocator, MIMALLOC, MIN_ALIGN, TCMALLOC, loaded};
use core::ffi::CStr;
use core::mem::transmute;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// None of the functions takes more than these. The ones that it does not take are ignored.
type Arguments = [usize; 6];
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

struct Redirection {
    name: &'static CStr,
    stand_in: Function,
    original: &'static AtomicUsize,
}

/// A call whose block is one of hakmem's.
struct Call {
    arguments: Arguments,
    /// Which of them is the block.
    position: usize,
    original: &'static AtomicUsize,
}

/// # Safety
/// `function` holds the address of a function that takes these arguments.
#[inline(always)]
unsafe fn invoke(function: &AtomicUsize, [a, b, c, d, e, f]: Arguments) -> usize {
    // SAFETY: the caller's promise.
    unsafe { transmute::<usize, Function>(function.load(Relaxed))(a, b, c, d, e, f) }
}

/// Each of these is unsafe in the way that the functions are for which it stands in.
impl Call {
    fn block(&self) -> *mut u8 {
        self.arguments[self.position] as *mut u8
    }

    #[inline(never)]
    unsafe fn free(&self) -> usize {
        // SAFETY: the C contract.
        unsafe { heap::free(self.block()) };
        0
    }

    #[inline(never)]
    unsafe fn usable_size(&self) -> usize {
        // SAFETY: the C contract.
        unsafe { heap::usable_size(self.block()) }
    }

    unsafe fn expand(&self) -> usize {
        // SAFETY: the C contract.
        if self.arguments[1] <= unsafe { self.usable_size() } { self.block() as usize } else { 0 }
    }

    unsafe fn realloc(&self) -> usize {
        // SAFETY: the C contract.
        unsafe { crate::bound::realloc(self.block(), self.arguments[1]) as usize }
    }

    /// Gives mimalloc's function a copy in mimalloc's heap, so that all its rules for counts,
    /// alignment, zeroing and heaps hold.
    #[inline(never)]
    unsafe fn move_to_mimalloc(&self, align: usize) -> usize {
        // SAFETY: the C contract, and the copy is as large as the block.
        unsafe {
            let usable = self.usable_size();
            let copy = invoke(&MI_ZALLOC_ALIGNED, [usable, align.max(MIN_ALIGN), 0, 0, 0, 0]);
            if copy == 0 {
                return 0;
            }
            self.block().copy_to_nonoverlapping(copy as *mut u8, usable);
            let mut arguments = self.arguments;
            arguments[self.position] = copy;
            let moved = invoke(self.original, arguments);
            crate::bound::free(if moved == 0 { copy as *mut u8 } else { self.block() });
            moved
        }
    }

    unsafe fn move_plainly(&self) -> usize {
        // SAFETY: the C contract.
        unsafe { self.move_to_mimalloc(MIN_ALIGN) }
    }

    /// The result is only as well aligned as the old block, so the copy needs the alignment too.
    unsafe fn move_aligned(&self) -> usize {
        // SAFETY: the C contract. The alignment follows the block and the size.
        unsafe { self.move_to_mimalloc(self.arguments[self.position + 2]) }
    }

    unsafe fn move_array_aligned(&self) -> usize {
        // SAFETY: the C contract. The alignment follows the block, the count and the size.
        unsafe { self.move_to_mimalloc(self.arguments[self.position + 3]) }
    }

    /// `mi_reallocf` frees the block when it fails too.
    unsafe fn move_or_free(&self) -> usize {
        let original = if self.position == 0 { &MI_REALLOC } else { &MI_HEAP_REALLOC };
        // SAFETY: the C contract. Those two take the same arguments, and keep the block.
        unsafe {
            match (Self { original, ..*self }).move_plainly() {
                0 => self.free(),
                moved => moved,
            }
        }
    }
}

static MI_ZALLOC_ALIGNED: AtomicUsize = AtomicUsize::new(0);
static MI_REALLOC: AtomicUsize = AtomicUsize::new(0);
static MI_HEAP_REALLOC: AtomicUsize = AtomicUsize::new(0);

/// After each method of `Call`, and the position of the block, come the functions that it serves.
macro_rules! redirections {
    ($allocator:ident; $($method:ident($position:literal): $($name:literal)+;)+) => {&[$($({
        static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
        unsafe extern "C" fn stand_in(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            let call = Call { arguments: [a, b, c, d, e, f], position: $position, original: &ORIGINAL };
            // SAFETY: the C contract.
            unsafe { dispatch(&call, &$allocator, Call::$method) }
        }
        Redirection { name: $name, stand_in, original: &ORIGINAL }
    },)+)+]};
}

/// # Safety
/// The arguments are valid for the original, and `ours` does its work on hakmem's blocks.
#[inline(never)]
unsafe fn dispatch(call: &Call, allocator: &Allocator, ours: unsafe fn(&Call) -> usize) -> usize {
    let is_ours = heap::owns(call.block() as usize, allocator);
    // SAFETY: the caller's promise.
    unsafe { if is_ours { ours(call) } else { invoke(call.original, call.arguments) } }
}

static OF_MIMALLOC: &[Redirection] = redirections! { MIMALLOC;
    free(0): c"mi_free" c"mi_cfree" c"mi_free_size" c"mi_free_aligned" c"mi_free_size_aligned"
        c"vfree";
    usable_size(0): c"mi_usable_size" c"mi_malloc_size" c"mi_malloc_usable_size" c"malloc_size";
    expand(0): c"mi_expand" c"mi__expand";
    move_plainly(0): c"mi_realloc" c"mi_reallocn" c"mi_reallocarray" c"reallocarray" c"mi_rezalloc"
        c"mi_recalloc" c"mi_realloc_aligned_at" c"mi_rezalloc_aligned_at" c"mi_recalloc_aligned_at"
        c"mi_aligned_offset_recalloc";
    move_plainly(1): c"mi_heap_realloc" c"mi_heap_reallocn" c"mi_heap_rezalloc" c"mi_heap_recalloc"
        c"mi_heap_realloc_aligned_at" c"mi_heap_rezalloc_aligned_at" c"mi_heap_recalloc_aligned_at";
    move_aligned(0): c"mi_realloc_aligned" c"mi_rezalloc_aligned";
    move_aligned(1): c"mi_heap_realloc_aligned" c"mi_heap_rezalloc_aligned";
    move_array_aligned(0): c"mi_recalloc_aligned" c"mi_aligned_recalloc";
    move_array_aligned(1): c"mi_heap_recalloc_aligned";
    move_or_free(0): c"mi_reallocf" c"reallocf";
    move_or_free(1): c"mi_heap_reallocf";
};

static OF_TCMALLOC: &[Redirection] = redirections! { TCMALLOC;
    free(0): c"tc_free" c"tc_cfree" c"tc_free_sized" c"tc_delete" c"tc_delete_sized"
        c"tc_delete_nothrow" c"tc_delete_aligned" c"tc_delete_sized_aligned"
        c"tc_delete_aligned_nothrow" c"tc_deletearray" c"tc_deletearray_sized"
        c"tc_deletearray_nothrow" c"tc_deletearray_aligned" c"tc_deletearray_sized_aligned"
        c"tc_deletearray_aligned_nothrow";
    usable_size(0): c"tc_malloc_size" c"malloc_size" c"MallocExtension_GetAllocatedSize";
    realloc(0): c"tc_realloc";
};

/// Makes later searches for the functions of `library` find the stand-ins.
fn redefine(library: &loaded::Object, redirections: &[Redirection]) {
    for it in redirections {
        it.original.store(library.function(it.name).unwrap_or(0), Relaxed);
    }
    // SAFETY: each stand-in takes what its original does.
    unsafe { library.redefine(redirections.iter().map(|it| (it.name, Some(it.stand_in as usize)))) }
}

/// Sends the calls that the loader has bound already to the stand-ins.
fn rebind(redirections: &[Redirection]) {
    let replacement = |address| {
        let found =
            redirections.iter().find(|it| address != 0 && it.original.load(Relaxed) == address);
        found.map(|it| it.stand_in as usize)
    };
    // SAFETY: as in `redefine`.
    loaded::for_each(|object| unsafe { object.rebind(replacement) });
}

/// Call it once, at start.
pub fn install() {
    let mimalloc = |object: &loaded::Object| {
        MIMALLOC.find_in(object).then_some(())?;
        MI_ZALLOC_ALIGNED.store(object.function(c"mi_zalloc_aligned")?, Relaxed);
        MI_REALLOC.store(object.function(c"mi_realloc")?, Relaxed);
        MI_HEAP_REALLOC.store(object.function(c"mi_heap_realloc")?, Relaxed);
        redefine(object, OF_MIMALLOC);
        Some(OF_MIMALLOC)
    };
    let tcmalloc = |object: &loaded::Object| {
        TCMALLOC.find_in(object).then(|| redefine(object, OF_TCMALLOC)).map(|()| OF_TCMALLOC)
    };
    [loaded::find_map(mimalloc), loaded::find_map(tcmalloc)].into_iter().flatten().for_each(rebind);
}
