//! Libraries that are opened and closed, and those that keep glibc's `malloc`.

use crate::harness::{Case, build};

fn with_plugin(name: &str) -> Case {
    Case::new("libraries.c", name).arg(build::shared_object("plugin.c").display())
}

#[test]
fn libraries_with_tls_come_and_go() {
    with_plugin("libraries_with_tls_come_and_go").passes();
}

#[test]
fn blocks_of_glibc_go_back_to_glibc() {
    with_plugin("blocks_of_glibc_go_back_to_glibc").passes();
}

#[test]
fn fork_while_another_thread_frees_blocks_of_glibc() {
    with_plugin("fork_while_another_thread_frees_blocks_of_glibc").passes();
}

#[test]
fn stack_and_static_addresses_do_not_go_to_glibc() {
    for place in ["stack", "static"] {
        let case = with_plugin("free_of_a_non_block_while_glibc_has_blocks");
        let outcome = case.arg(place).aborts();
        let line = format!("invalid pointer at {:#x}", outcome.figure("address"));
        assert_eq!(outcome.messages(), [line]);
    }
}

#[test]
fn the_allocator_itself_comes_and_goes() {
    let case = Case::new("libraries.c", "the_allocator_itself_comes_and_goes");
    case.arg(build::library().display()).on_glibc().passes();
}
