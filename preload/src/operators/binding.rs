//! Decides whose `new` and `delete` a process gets: the ones that it would get without hakmem, unless
//! those are the C++ runtime's or another allocator's.

use crate::bound;
use allocator::internal::loaded::{self, Object};
use core::ffi::{CStr, c_char};

/// The forms that the standard defines the others by.
const BASES: [&CStr; 8] = [
    c"_Znwm",
    c"_Znam",
    c"_ZnwmSt11align_val_t",
    c"_ZnamSt11align_val_t",
    c"_ZdlPv",
    c"_ZdaPv",
    c"_ZdlPvSt11align_val_t",
    c"_ZdaPvSt11align_val_t",
];

fn is_runtime(object: &Object) -> bool {
    [&b"libstdc++."[..], b"libc++.", b"libc++abi."].iter().any(|it| object.soname().starts_with(it))
}

fn is_allocator(object: &Object) -> bool {
    object.function(c"malloc").is_some()
}

fn defines_operators(object: &Object) -> bool {
    !object.is_hakmem() && BASES.iter().any(|name| object.function(name).is_some())
}

fn calls_operators(object: &Object) -> bool {
    let is_operator = |name: &CStr| {
        matches!(
            name.to_bytes(),
            [b'_', b'Z', b'n', b'w' | b'a', ..] | [b'_', b'Z', b'd', b'l' | b'a', ..]
        )
    };
    !object.is_hakmem() && object.imports().any(is_operator)
}

/// In a C program every plugin brings operators of its own, or those of its own runtime. An export
/// cannot tell which plugin calls it, since a destructor reaches `delete` by a jump. So hakmem's are
/// taken out of its symbol table, and the loader binds each plugin as it would without them.
fn withdraw(names: impl Iterator<Item = &'static CStr> + Clone) {
    loaded::for_each(|object| {
        // With the static library, the operators that the object exports are somebody else's.
        if object.is_hakmem() && object.soname().starts_with(b"libhakmem.") {
            // SAFETY: the caller has found nothing that needs them.
            unsafe { object.redefine(names.clone().map(|name| (name, None))) }
        }
    });
}

/// Whether hakmem is to serve the operators `names` itself. Call it once, at start.
pub fn decide(names: impl Iterator<Item = &'static CStr> + Clone) -> bool {
    let mut after_hakmem = false;
    let may_displace = loaded::find_map(|object| {
        after_hakmem |= object.is_hakmem();
        defines_operators(object)
            .then(|| after_hakmem && (is_runtime(object) || is_allocator(object)))
    });
    if may_displace.is_none() && loaded::find_map(|it| calls_operators(it).then_some(())).is_none()
    {
        withdraw(names);
    }
    bound::is_hakmem() && may_displace != Some(false)
}

/// For `operators.c`: whether the loader binds `name` to another definition than hakmem's.
///
/// # Safety
/// `name` is a C string.
pub unsafe extern "C" fn is_taken(name: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    loaded::is_taken(unsafe { CStr::from_ptr(name) })
}

/// For `operators.c`: `function`, unless it is another allocator's operator, whose blocks would not
/// suit ours. Then it is the C++ runtime's `name`, or null.
///
/// # Safety
/// `name` is a C string.
pub unsafe extern "C" fn past_allocators(function: usize, name: *const c_char) -> usize {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    if loaded::find_map(|it| it.holds(function).then(|| is_allocator(it))) != Some(true) {
        return function;
    }
    loaded::find_map(|it| it.function(name).filter(|_| is_runtime(it))).unwrap_or(0)
}
