use super::{Maps, Symbols, capture, capture_interrupted};
use core::ffi::{c_int, c_void};
use core::hint::black_box;
use std::{string::String, sync::Mutex, vec::Vec};

fn name_of(frame: usize) -> String {
    let maps = Maps::read();
    let mapping = maps.iter().find(|mapping| mapping.addresses.contains(&frame)).unwrap();
    String::from_utf8_lossy(Symbols::of(&mapping).names(&mapping, &[frame]).unwrap()[0]).into()
}

#[inline(never)]
fn descend(depth: usize, then: &mut dyn FnMut()) {
    if depth == 0 {
        then()
    } else {
        descend(depth - 1, then)
    }
    black_box(());
}

#[test]
fn a_stack_is_the_one_that_the_c_library_finds() {
    descend(20, &mut || {
        let (mut ours, mut theirs) = ([0; 100], [0_usize; 100]);
        // SAFETY: the buffer has that many pointer-sized entries.
        let len = unsafe { libc::backtrace(theirs.as_mut_ptr().cast(), 100) } as usize;
        let theirs: Vec<_> = theirs[1..len].iter().map(|address| address - 1).collect();
        assert!(theirs.len() > 20);
        // The second time, the rules come from the cache.
        for _ in 0..2 {
            assert_eq!(capture(&mut ours)[1..], theirs);
        }
        assert_eq!(capture(&mut ours[..5])[1..], theirs[..4]);
        assert_eq!(capture(&mut []), []);
    });
}

#[test]
fn a_signals_context_gives_the_stack_that_it_interrupted() {
    static STACKS: Mutex<[Vec<usize>; 2]> = Mutex::new([Vec::new(), Vec::new()]);
    extern "C" fn handler(_: c_int, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
        let interrupted = capture_interrupted(context, &mut [0; 100]).to_vec();
        *STACKS.lock().unwrap() = [interrupted, capture(&mut [0; 100]).to_vec()];
    }
    // SAFETY: a zeroed `sigaction` is valid, and the signal arrives inside `raise`.
    descend(2, &mut || unsafe {
        let mut action: libc::sigaction = core::mem::zeroed();
        action.sa_sigaction = handler as *const c_void as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGURG, &action, core::ptr::null_mut());
        libc::raise(libc::SIGURG);
    });
    let [interrupted, whole] = &*STACKS.lock().unwrap();
    // The handler, and the code that it returns to.
    assert_eq!(whole[2..], *interrupted);
    assert!(name_of(whole[0]).contains("handler"));
    assert_eq!(interrupted.iter().filter(|&&frame| name_of(frame).contains("7descend")).count(), 3);
}
