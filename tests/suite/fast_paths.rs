//! The shape of the default fast paths, read from the library's x86-64 code.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::shared_library::library;

fn instructions(name: &str) -> Vec<Instruction> {
    let library = library();
    let symbol = library.dynamic_symbols().find(|it| it.name() == Ok(name)).expect(name);
    let section = library.section_by_index(symbol.section_index().unwrap()).unwrap();
    let code = section.data_range(symbol.address(), symbol.size()).unwrap().unwrap();
    Decoder::new(64, code, DecoderOptions::NONE).into_iter().collect()
}

/// The path on which no branch is taken has at most this many instructions and exactly this many
/// branches, none of which is on the class. It has no call, stack frame or atomic.
#[track_caller]
fn assert_fast_path(name: &str, most: usize, branches: usize) {
    let all = instructions(name);
    let path = all.split_inclusive(|it| it.flow_control() == FlowControl::Return).next().unwrap();
    let (_, body) = path.split_last().unwrap();
    assert!(path.len() <= most, "{name} has {} instructions", path.len());
    let not_next: Vec<_> =
        body.iter().map(Instruction::flow_control).filter(|&it| it != FlowControl::Next).collect();
    assert_eq!(not_next, vec![FlowControl::ConditionalBranch; branches], "{name}");
    let is_atomic = |it: &Instruction| it.has_lock_prefix() || it.mnemonic() == Mnemonic::Xchg;
    assert!(!body.iter().any(|it| it.is_stack_instruction() || is_atomic(it)), "{name}");
}

#[test]
fn malloc_checks_the_size_the_countdown_and_the_stack_and_nothing_else() {
    assert_fast_path("malloc", 22, 3);
}

#[test]
fn free_checks_the_window_the_stack_the_boundary_and_the_header_and_nothing_else() {
    assert_fast_path("free", 30, 4);
}

#[test]
fn the_cpp_operators_add_one_test() {
    ["_Znwm", "_Znam"].iter().for_each(|name| assert_fast_path(name, 25, 4));
    ["_ZdlPv", "_ZdlPvm", "_ZdaPv"].iter().for_each(|name| assert_fast_path(name, 33, 5));
}

#[test]
fn no_form_of_new_keeps_a_frame_for_an_exception_to_cross() {
    let library = library();
    let names: Vec<_> = library
        .dynamic_symbols()
        .map(|it| it.name().unwrap())
        .filter(|it| it.starts_with("_Zn"))
        .collect();
    assert_eq!(names.len(), 8);
    for name in names {
        assert!(instructions(name).iter().all(|it| it.mnemonic() != Mnemonic::Call), "{name}");
    }
}
