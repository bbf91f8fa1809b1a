//! A program on the crate. With an argument, it raises SIGUSR2 and leaves without exit handlers.

use std::ffi::{c_int, c_void};
use std::hint::black_box;

#[global_allocator]
static A: hakmem::Hakmem = hakmem::Hakmem;

const MIB: usize = 1 << 20;
const SIGUSR2: c_int = 12;

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut c_void;
    safe fn raise(signal: c_int) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

#[unsafe(no_mangle)]
#[inline(never)]
fn make_box(value: u64) -> Box<u64> {
    Box::new(value)
}

#[unsafe(no_mangle)]
#[inline(never)]
fn drop_box(_: Box<u64>) {}

#[inline(never)]
fn leak_from_rust() {
    black_box(Vec::<u8>::with_capacity(3 * MIB).leak());
}

#[inline(never)]
fn leak_from_c() {
    assert!(!black_box(malloc(5 * MIB)).is_null());
}

#[repr(align(4096))]
struct Page(#[expect(dead_code)] u8);

fn main() {
    let before = hakmem::stats().live;
    leak_from_rust();
    leak_from_c();
    // The block with its waste, which is at most a quarter, and nothing of C's.
    assert!((3 * MIB..=3 * MIB * 5 / 4).contains(&(hakmem::stats().live - before)));

    let maker = std::thread::spawn(|| (0..100_000).map(make_box).collect::<Vec<_>>());
    let boxes = maker.join().unwrap();
    assert!(boxes.iter().map(|number| **number).eq(0..100_000));
    boxes.into_iter().for_each(|number| drop_box(black_box(number)));

    let mut pages = Vec::new();
    for _ in 0..1000 {
        pages.push(Page(1));
        assert!(black_box(pages.as_ptr()).is_aligned());
    }
    drop(pages);
    hakmem::trim();
    assert_eq!(hakmem::stats().dirty, 0);

    if std::env::args().len() > 1 {
        raise(SIGUSR2);
        black_box((make_box(0), malloc(1)));
        _exit(0);
    }
}
