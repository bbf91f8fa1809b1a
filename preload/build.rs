//! Builds the C part, and sets the link options of libhakmem.so.

use std::env;

fn main() {
    cc::Build::new().file("src/operators.c").flag("-fexceptions").compile("operators");
    println!("cargo::rerun-if-changed=src/operators.c");

    let script = format!("-T{}/sections.ld", env::var("CARGO_MANIFEST_DIR").expect("set by cargo"));
    let options = [
        // Our constructor runs before every other, so our fork handler is the last to prepare:
        // no other handler waits for a lock while we hold ours.
        "-Wl,-z,initfirst",
        // Threads keep our destructor, and the heap outlives `dlclose`.
        "-Wl,-z,nodelete",
        "-Wl,-soname,libhakmem.so",
        &script,
    ];
    for option in options {
        println!("cargo::rustc-link-arg-cdylib={option}");
    }
    println!("cargo::rerun-if-changed=sections.ld");
}
