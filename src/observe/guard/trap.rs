//! What a `SIGSEGV` means, if its address is in pages that hakmem has closed.

use super::report::{Evidence, Witness, explain};
use super::{blocks, fenced, records::Record};
use crate::config::misuse::{self, Fault};
use crate::config::snapshot::snapshot;
use crate::os::address::{Address, Size};
use crate::os::segv::{self, Verdict};
use crate::os::{memory::page_size, protection, roomy};

pub fn install() {
    segv::install(examine);
}

/// This may have only a few KiB of stack, also in a build without optimisation.
fn examine(address: Address, context: &libc::ucontext_t) -> Verdict {
    let mut is_ours = false;
    if fenced::has_mapping_at(address) || blocks::closed_around(address).is_some() {
        roomy::run(&mut || is_ours = report(address, context).is_some());
    }
    if !is_ours {
        return Verdict::NotOurs;
    }
    if segv::is_write(context) != Some(true) && snapshot().abort_on_misuse {
        return Verdict::FatalUnlessSkipped;
    }
    misuse::conclude();
    let page = address.round_down(Size(page_size()));
    // SAFETY: the page is one of ours, and this only opens it.
    let is_open = unsafe { protection::set_open(page..page + Size(page_size()), true) };
    if is_open { Verdict::Retry } else { Verdict::NotOurs }
}

#[inline(never)]
fn report(address: Address, context: &libc::ucontext_t) -> Option<()> {
    let evidence = fenced::evidence(address, false).or_else(|| {
        let block = blocks::closed_around(address)?;
        Some(Evidence::of(block, Record::of(block)?, address.0 as isize - block.0 as isize))
    })?;
    let fault = match (evidence.is_live, segv::is_write(context)) {
        // The program has protected a block of its own.
        (true, _) if fenced::pages_of(evidence.block, evidence.size).contains(&address) => {
            return None;
        }
        (true, _) if evidence.offset < 0 => Fault::Underrun,
        (true, Some(false)) => Fault::Overread,
        (true, _) => Fault::Overrun,
        (false, Some(true)) => Fault::WriteAfterFree,
        (false, Some(false)) => Fault::ReadAfterFree,
        (false, None) => Fault::UseOfFreed,
    };
    explain(fault, evidence.block, Some(evidence), Witness::Access(context));
    Some(())
}
