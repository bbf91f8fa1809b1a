//! The collections workload with hakmem as the global allocator.

mod workload;

#[global_allocator]
static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;

unsafe extern "C" {
    safe fn malloc_is_hakmem() -> bool;
}

fn main() {
    let asked_for = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if (asked_for("BENCH_ALLOCATOR") || asked_for("LD_PRELOAD")) && !malloc_is_hakmem() {
        workload::fail("refusing to measure: hakmem is built in, and another malloc was asked for");
    }
    workload::run();
}
