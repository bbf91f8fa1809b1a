//! What a `SIGSEGV` means, if its address is in pages that hakmem has closed.

use super::report::{Witness, explain};
use super::{blocks, fenced};
use crate::config::misuse::Fault;
use crate::os::address::{Address, Size};
use crate::os::{memory::page_size, protection, segv};

pub fn install() {
    segv::install(examine);
}

/// Returns whether the access was hakmem's to report, and can now be tried again.
fn examine(address: Address, context: &libc::ucontext_t) -> bool {
    let Some(evidence) =
        fenced::evidence(address, false).or_else(|| blocks::closed_around(address))
    else {
        return false;
    };
    let fault = match (evidence.is_live, segv::is_write(context)) {
        // The program has protected a block of its own.
        (true, _) if is_in_its_pages(address, evidence.block, evidence.size) => return false,
        (true, _) if evidence.offset < 0 => Fault::Underrun,
        (true, Some(false)) => Fault::Overread,
        (true, _) => Fault::Overrun,
        (false, Some(true)) => Fault::WriteAfterFree,
        (false, Some(false)) => Fault::ReadAfterFree,
        (false, None) => Fault::UseOfFreed,
    };
    explain(fault, evidence.block, Some(evidence), Witness::Access(context));
    let page = address.round_down(Size(page_size()));
    // SAFETY: the page is one of ours, and this only opens it.
    unsafe { protection::set_open(page..page + Size(page_size()), true) }
}

fn is_in_its_pages(address: Address, block: Address, size: usize) -> bool {
    fenced::pages_of(block, size).contains(&address)
}
