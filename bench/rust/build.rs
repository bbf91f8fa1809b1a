//! Compiles the C workloads' harness for the Rust programs, so that there is one allocator check.

fn main() {
    println!("cargo::rerun-if-changed=../workloads/common");
    cc::Build::new()
        .file("../workloads/common/harness.c")
        .file("../workloads/common/allocator_check.c")
        .compile("harness");
}
