//! Builds the launcher, a program of its own that the command carries inside it.

use std::path::Path;

const SOURCE: &str = "src/bin/hakmem/compare/launcher.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let directory = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let mut compiler = cc::Build::new().debug(false).get_compiler().to_command();
    let output = Path::new(&directory).join("launcher");
    let status = compiler.arg(SOURCE).arg("-o").arg(output).status();
    assert!(status.expect("cannot run the C compiler").success(), "cannot build {SOURCE}");
}
