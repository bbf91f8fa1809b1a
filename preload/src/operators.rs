//! C++'s `new` and `delete`. Serving them here saves the runtime's call to `malloc` or `free`.
//!
//! Every form is exported, so that a block never passes between ours and another allocator's. All
//! but the fast path is a jump to `operators.c`, which leaves no Rust frame for an exception.

mod binding;

use allocator::internal as heap;
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `struct form` in `operators.c`.
#[repr(C)]
struct Form {
    name: *const c_char,
    displaced: usize,
    aligned: bool,
}

/// `struct context` in `operators.c`. Rust can give C a function by name only by exporting it.
#[repr(C)]
struct Context {
    serving: AtomicBool,
    is_taken: unsafe extern "C" fn(*const c_char) -> bool,
    past_allocators: unsafe extern "C" fn(usize, *const c_char) -> usize,
}

unsafe extern "C" {
    fn hakmem_operator_slow(
        first: usize,
        second: usize,
        third: usize,
        form: *mut Form,
        context: &Context,
    ) -> *mut u8;
}

static CONTEXT: Context = Context {
    serving: AtomicBool::new(false),
    is_taken: binding::is_taken,
    past_allocators: binding::past_allocators,
};

pub fn start() {
    CONTEXT.serving.store(binding::decide(NAMES.split_inclusive('\0').flat_map(c_string)), Relaxed);
}

fn c_string(name: &str) -> Option<&CStr> {
    CStr::from_bytes_with_nul(name.as_bytes()).ok()
}

/// The slow path of the operator `$name`, with its three argument registers.
macro_rules! slow {
    ($name:ident($first:expr, $second:expr, $third:expr), $aligned:expr) => {{
        static mut FORM: Form = Form {
            name: concat!(stringify!($name), "\0").as_ptr().cast(),
            displaced: 0,
            aligned: $aligned,
        };
        hakmem_operator_slow($first, $second, $third, &raw mut FORM, &CONTEXT)
    }};
}

macro_rules! new {
    ($aligned:literal: $($($section:literal)? $name:ident),*) => {$(
        $(#[unsafe(link_section = concat!($section, stringify!($name)))])?
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(size: usize, second: usize, third: usize) -> *mut u8 {
            // SAFETY: the arguments that the form has pass on unchanged.
            unsafe {
                if !$aligned && CONTEXT.serving.load(Relaxed) && let Some(block) = heap::take_cached(size) {
                    return block;
                }
                slow!($name(size, second, if $aligned { third } else { 0 }), $aligned)
            }
        }
    )*};
}

macro_rules! delete {
    ($aligned:literal: $($($section:literal)? $name:ident),*) => {$(
        $(#[unsafe(link_section = concat!($section, stringify!($name)))])?
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(block: *mut u8, second: usize, third: usize) {
            // SAFETY: the C++ contract. A size is ignored, because real programs pass wrong ones.
            unsafe {
                if CONTEXT.serving.load(Relaxed) {
                    return heap::free(block);
                }
                slow!($name(block as usize, second, third), $aligned);
            }
        }
    )*};
}

/// Defines the operators, and lists them in `NAMES`, each with a closing NUL.
macro_rules! operators {
    ($($kind:ident($aligned:literal): $($($section:literal)? $name:ident),*;)*) => {
        $($kind!($aligned: $($($section)? $name),*);)*
        const NAMES: &str = concat!($($(stringify!($name), "\0",)*)*);
    };
}

operators! {
    new(false): ".text.hot.cpp" _Znwm, ".text.hot.cpp" _Znam;
    new(false): _ZnwmRKSt9nothrow_t, _ZnamRKSt9nothrow_t;
    new(true): _ZnwmSt11align_val_t, _ZnwmSt11align_val_tRKSt9nothrow_t;
    new(true): _ZnamSt11align_val_t, _ZnamSt11align_val_tRKSt9nothrow_t;
    delete(false): ".text.hot.cpp" _ZdlPv, ".text.hot.cpp" _ZdlPvm, _ZdlPvRKSt9nothrow_t;
    delete(false): ".text.hot.cpp" _ZdaPv, _ZdaPvm, _ZdaPvRKSt9nothrow_t;
    delete(true): _ZdlPvSt11align_val_t, _ZdlPvmSt11align_val_t;
    delete(true): _ZdlPvSt11align_val_tRKSt9nothrow_t;
    delete(true): _ZdaPvSt11align_val_t, _ZdaPvmSt11align_val_t;
    delete(true): _ZdaPvSt11align_val_tRKSt9nothrow_t;
}
