//! Finds another allocator among the loaded libraries.

use crate::os::c_library::object_at;
use crate::os::loaded::{self, Object};
use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Addresses: of the function that frees a block, the one that gives its usable size, and any others
/// that were named.
pub type Functions = [usize; 5];

/// A library whose `malloc` hakmem's has displaced. It is known by the functions that it defines.
pub struct Allocator {
    names: &'static [&'static CStr],
    /// The first is zero until all are set.
    functions: [AtomicUsize; 5],
    claims: fn(Functions, usize) -> bool,
}

impl Allocator {
    pub(super) const fn new(
        names: &'static [&'static CStr],
        claims: fn(Functions, usize) -> bool,
    ) -> Self {
        Self { names, functions: [const { AtomicUsize::new(0) }; _], claims }
    }

    fn functions_in(&self, object: &Object) -> Option<Functions> {
        let mut functions = Functions::default();
        for (function, name) in functions.iter_mut().zip(self.names) {
            *function = object.function(name)?;
        }
        (!object.is_hakmem() && object.function(c"malloc").is_some()).then_some(functions)
    }

    fn remember(&self, functions: Functions) {
        self.functions.iter().zip(functions).rev().for_each(|(it, value)| it.store(value, Release));
    }

    pub(super) fn found(&self) -> Option<Functions> {
        (self.functions[0].load(Acquire) != 0)
            .then(|| self.functions.each_ref().map(|it| it.load(Relaxed)))
    }

    /// Whether `object` is this allocator. The program must have started with it.
    pub fn find_in(&self, object: &Object) -> bool {
        self.functions_in(object).map(|functions| self.remember(functions)).is_some()
    }

    /// Searches for the allocator if it has not been found yet, and keeps its library loaded.
    pub(super) fn load(&self) -> Option<Functions> {
        if self.found().is_none() {
            let functions = loaded::find_map(|object| self.functions_in(object))?;
            let name = object_at(functions[0])?.dli_fname;
            // SAFETY: the name is the loader's own string, and RTLD_NOLOAD loads nothing.
            if !unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null() {
                self.remember(functions);
            }
        }
        self.found()
    }

    /// Whether the allocator has been found, and is sure that `address` lies in its heap.
    pub fn claims(&self, address: usize) -> bool {
        self.found().is_some_and(|functions| (self.claims)(functions, address))
    }
}
