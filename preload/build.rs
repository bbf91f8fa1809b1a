//! Builds the C part, and sets the link options of libhakmem.so.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, io};

/// The number goes up only when a program linked to an earlier release would break.
const SONAME: &str = "libhakmem.so.0";

fn main() {
    cc::Build::new().file("src/operators.c").flag("-fexceptions").compile("operators");
    println!("cargo::rerun-if-changed=src/operators.c");

    let script = format!("-T{}/sections.ld", env::var("CARGO_MANIFEST_DIR").expect("set by cargo"));
    let options = [
        // Our exit handler is then the last to run, and where the kernel cannot mark the child of a
        // `fork`, our handler does so before any other allocates there.
        "-Wl,-z,initfirst",
        // Threads keep our destructor, and the heap outlives `dlclose`.
        "-Wl,-z,nodelete",
        // The constructor writes to the symbol table, which must not share a page with code.
        "-Wl,-z,separate-code",
        &format!("-Wl,-soname,{SONAME}"),
        &script,
    ];
    for option in options {
        println!("cargo::rustc-link-arg-cdylib={option}");
    }
    println!("cargo::rerun-if-changed=sections.ld");

    // Every return goes back to its call, so a shadow stack holds, though rustc does not say so.
    // IBT and BTI do not hold: stable Rust emits no landing pads.
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,shstk");
    }
    link_the_soname();
}

/// A program that is linked to the library where cargo leaves it looks for the SONAME beside it.
fn link_the_soname() {
    let out = env::var_os("OUT_DIR").expect("set by cargo");
    let build = Path::new(&out).ancestors().find(|directory| directory.ends_with("build"));
    let link = build.expect("OUT_DIR is in a build directory").with_file_name(SONAME);
    match symlink("libhakmem.so", &link) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        made => made.expect("cannot link the SONAME"),
    }
}
