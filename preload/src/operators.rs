//! C++'s `new` and `delete`. Serving them here saves the runtime's call to `malloc` or `free`.
//!
//! Every form is exported, so that a block never passes between ours and another allocator's. All
//! but the fast path is a jump to `operators.c`, which leaves no Rust frame for an exception.

use allocator::internal as heap;
use core::ffi::c_char;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `struct form` in `operators.c`.
#[repr(C)]
struct Form {
    name: *const c_char,
    displaced: usize,

    aligned: bool,
}

unsafe extern "C" {
    safe fn hakmem_may_serve_operators() -> bool;
    fn hakmem_operator_slow(
        first: usize,
        second: usize,
        third: usize,
        form: *mut Form,
        serving: bool,
    ) -> *mut u8;
}

static SERVING: AtomicBool = AtomicBool::new(false);

/// Decided at start, because a later `dlsym` could wipe out a `dlerror` that is yet to be read.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn decide() {
        SERVING.store(hakmem_may_serve_operators(), Relaxed);
    }
    decide
};

/// The slow path of the operator `$name`, with its three argument registers.
macro_rules! slow {
    ($name:ident($first:expr, $second:expr, $third:expr), $aligned:expr) => {{
        static mut FORM: Form = Form {
            name: concat!(stringify!($name), "\0").as_ptr().cast(),
            displaced: 0,
            aligned: $aligned,
        };
        hakmem_operator_slow($first, $second, $third, &raw mut FORM, SERVING.load(Relaxed))
    }};
}

macro_rules! new {
    ($aligned:literal: $($($section:literal)? $name:ident),*) => {$(
        $(#[unsafe(link_section = concat!($section, stringify!($name)))])?
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(size: usize, second: usize, third: usize) -> *mut u8 {
            // SAFETY: the arguments pass on unchanged.
            unsafe {
                if !$aligned && SERVING.load(Relaxed) && let Some(block) = heap::take_cached(size) {
                    return block;
                }
                slow!($name(size, second, third), $aligned)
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
                if SERVING.load(Relaxed) {
                    return heap::free(block);
                }
                slow!($name(block as usize, second, third), $aligned);
            }
        }
    )*};
}

new!(false: ".text.hot.cpp" _Znwm, ".text.hot.cpp" _Znam, _ZnwmRKSt9nothrow_t, _ZnamRKSt9nothrow_t);
new!(true: _ZnwmSt11align_val_t, _ZnwmSt11align_val_tRKSt9nothrow_t);
new!(true: _ZnamSt11align_val_t, _ZnamSt11align_val_tRKSt9nothrow_t);
delete!(false: ".text.hot.cpp" _ZdlPv, ".text.hot.cpp" _ZdlPvm, _ZdlPvRKSt9nothrow_t);
delete!(false: ".text.hot.cpp" _ZdaPv, _ZdaPvm, _ZdaPvRKSt9nothrow_t);
delete!(true: _ZdlPvSt11align_val_t, _ZdlPvmSt11align_val_t, _ZdlPvSt11align_val_tRKSt9nothrow_t);
delete!(true: _ZdaPvSt11align_val_t, _ZdaPvmSt11align_val_t, _ZdaPvSt11align_val_tRKSt9nothrow_t);
