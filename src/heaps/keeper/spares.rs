//! Empty slabs, which wait for the next heap or go back to the page heap.

use super::Keeper;
use crate::config::bins::Bin;
use crate::os::address::Size;
use crate::pages::Host;
use crate::slabs::slab::Slab;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};
use core::time::Duration;

/// The most that one keeper, and all together, hold in spare slabs.
const SPARES: (Size, Size) = (Size::mib(4), Size::mib(12));

impl<H: Host> Keeper<'_, H> {
    pub(super) fn update_allowance(&mut self) {
        let all = SPARES.1.min(self.pages.host.rules().caches / 4);
        self.held.allowance = SPARES.0.min(all / self.pages.ledger.keepers().max(1));
    }

    #[inline]
    pub(super) fn has_room_for(&self, slab: Slab) -> bool {
        self.held.spare_bytes + slab.len() <= self.held.allowance
    }

    #[inline]
    pub(super) fn add_spare(&mut self, slab: Slab) {
        slab.0.descriptor().used_at.set(self.pages.now());
        self.held.spare_bytes += slab.len();
        self.shelf(slab.bin()).spares.push_first(slab);
    }

    #[inline]
    pub(super) fn remove_spare(&mut self, slab: Slab) {
        self.held.spare_bytes -= slab.len();
        self.shelf(slab.bin()).spares.remove(slab);
    }

    /// Gives the page heap the spare slabs that have waited for `idle`, or are too many.
    pub fn release_spares(&mut self, idle: Duration) {
        self.update_allowance();
        for bin in Bin::all() {
            while let Some(slab) = self.shelf(bin).spares.last()
                && (self.pages.now().since(slab.0.descriptor().used_at.get()) >= idle
                    || self.held.spare_bytes > self.held.allowance)
            {
                self.remove_spare(slab);
                self.release(slab, true);
            }
        }
    }

    /// Gives the page heap a slab that is in no heap or ring. Unless it `is_retired`, its blocks may
    /// still look live.
    pub(super) fn release(&mut self, slab: Slab, is_retired: bool) {
        self.shelf(slab.bin()).slots -= slab.shape().slots as usize;
        slab.set_keeper(None);
        // `recover` must not find a slab whose run is on its way back.
        compiler_fence(SeqCst);
        slab.0.descriptor().unused.set(slab.shape().slots.into());
        self.pages.give_slab_as(slab.into_run(), is_retired && slab.bin().is_tiny());
    }
}
