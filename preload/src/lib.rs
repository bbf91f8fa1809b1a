//! The C exports of libhakmem.so and libhakmem.a: argument rules, errno, and how they get along
//! with other definitions of the same names.
//!
//! No export calls another by name. The compiler knows these names, and would fold `malloc` and `memset`
//! into a call of `calloc`; and the program may have replaced any of them.

#![no_std]

/// Exports one function under each of its names, in `.text.hot` if it starts with `hot`.
macro_rules! export {
    (hot fn $name:ident $(| $alias:ident)* ($($parameters:tt)*) $(-> $result:ty)? $body:block) => {
        #[unsafe(link_section = concat!(".text.hot.c.", stringify!($name)))]
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C" fn $name($($parameters)*) $(-> $result)? $body
        export!(@aliases [$($alias)*] ($($parameters)*) $(-> $result)? $body);
    };
    (fn $($name:ident)|+ ($($parameters:tt)*) $(-> $result:ty)? $body:block) => {
        export!(@aliases [$($name)*] ($($parameters)*) $(-> $result)? $body);
    };
    (@aliases [] $($rest:tt)*) => {};
    (@aliases [$name:ident $($alias:ident)*] $($rest:tt)*) => {
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C" fn $name $($rest)*
        export!(@aliases [$($alias)*] $($rest)*);
    };
}

mod allocation;
mod bound;
mod heaps;
mod inspection;
mod mallocx;
mod operators;
mod profiling;
mod redirect;

/// Looks at the libraries that the program starts with, before the loader adds others.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn start() {
        operators::start();
        if bound::is_hakmem() {
            redirect::install();
        }
    }
    start
};

#[link(name = "c")]
unsafe extern "C" {}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    allocator::internal::say(format_args!("internal error: {info}"));
    // SAFETY: has no precondition.
    unsafe { libc::abort() }
}

// Without link-time optimisation, the prebuilt `core` refers to this. Nothing here unwinds.
core::arch::global_asm!(
    ".pushsection .rodata",
    ".weak rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality: .byte 0",
    ".popsection",
);

// The loader defines this. A weak reference keeps it off the list of libraries needed.
core::arch::global_asm!(".weak __libc_stack_end");
