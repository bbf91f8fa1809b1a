//! The collections workload on `std::alloc::System`, which calls the process's `malloc`.

mod workload;

fn main() {
    workload::run();
}
