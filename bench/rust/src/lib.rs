//! The global allocator that the features choose, and the check that it is the one asked for.

#[cfg(feature = "hakmem")]
#[global_allocator]
static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

unsafe extern "C" {
    safe fn malloc_is_hakmem() -> bool;
    safe fn require_allocator(linked_to_hakmem: bool);
    pub safe fn report_throughput(operations: u64, working_set: u64, elapsed_ns: u64);
}

pub fn fail(message: &str) -> ! {
    eprintln!("{message}");
    std::process::exit(2)
}

pub fn check_allocator() {
    let preloads = std::env::var_os("LD_PRELOAD").is_some_and(|value| !value.is_empty());
    let overrules = cfg!(feature = "mimalloc") || cfg!(feature = "hakmem") && !malloc_is_hakmem();
    if preloads && overrules {
        fail("refusing to measure: one allocator is built in, and another is preloaded");
    }
    require_allocator(false);
}
