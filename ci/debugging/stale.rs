//! A program on the crate that writes to a freed block, or with an argument overflows its stack.

use std::hint::black_box;

#[global_allocator]
static A: hakmem::Hakmem = hakmem::Hakmem;

#[inline(never)]
fn make_buffer() -> Vec<u8> {
    black_box(Vec::with_capacity(3000))
}

#[inline(never)]
fn drop_buffer(buffer: Vec<u8>) {
    drop(black_box(buffer));
    black_box(());
}

fn recurse(depth: usize) -> usize {
    if black_box(true) { black_box(recurse(depth + 1)) } else { depth }
}

fn main() {
    if std::env::args().len() > 1 {
        recurse(0);
    }
    let mut buffer = make_buffer();
    let stale = buffer.as_mut_ptr();
    drop_buffer(buffer);
    // The bug.
    unsafe { stale.add(9).write_volatile(1) };
}
