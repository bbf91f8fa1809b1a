//! The page heap's verifier.

use super::big::Big;
use super::fake::{Fake, MAPPED, RESIDENT, WRITTEN};
use super::ledger::Kind;
use super::occupancy::{USABLE, WHOLE};
use super::segment::{Segment, Unit, Units};
use super::{Host, Pages};
use crate::config::bins::Bin;
use crate::os::address::Size;
use core::sync::atomic::Ordering::Relaxed;
use std::vec::Vec;

impl Pages<Fake> {
    /// Checks that the bit sets, the descriptors, the window, the ledger and the kernel all tell the
    /// same story. Returns the first unit of each slab.
    pub fn verify(&self) -> Vec<Unit> {
        let mut slabs = Vec::new();
        for (id, account) in self.accounts().iter().enumerate() {
            let segments = self.arena(id).segments();
            let sums = segments.map(|it| self.verify_segment(it, &mut slabs));
            let sums =
                sums.fold([Size::ZERO; 6], |all, one| core::array::from_fn(|it| all[it] + one[it]));
            let (runs, large) =
                (account.stock(Kind::Runs), account.big.bytes.get() - account.huge_bytes.get());
            let booked =
                [&runs.dirty, &runs.lazy, &account.recycled, &account.mapped, &runs.in_use];
            assert_eq!((&sums[..5], sums[5]), (&booked.map(|it| it.get())[..], large));
            self.arena(id).holdings.spares.verify(account.stock(Kind::Mappings), &self.host);
        }
        assert!(
            self.host.failing_call.get().is_some()
                || self.host.resident.get() <= self.footprint().resident
        );
        slabs
    }

    /// The segment's dirty, lazy, recycled, mapped and used bytes, and those of its large blocks.
    fn verify_segment(&self, segment: Segment, slabs: &mut Vec<Unit>) -> [Size; 6] {
        let mut arena = self.arena(segment.head().arena);
        let it = arena.occupancy(&segment);
        let holds_none = |units: super::bits::Bits, flag| {
            units
                .stretches(&USABLE)
                .all(|it| self.host.count(segment.addresses(&it), flag) == Size::ZERO)
        };
        assert!(
            !it.lazy.without(&it.dirty).or(&it.dirty.or(&it.written).without(&it.free)).any(&WHOLE)
        );
        assert!(holds_none(it.free.without(&it.written), WRITTEN));
        assert!(holds_none(it.free.without(&it.written).without(&it.dirty), RESIDENT));
        assert!(holds_none(it.unmapped, MAPPED));
        let mapped = Units(WHOLE.len() - it.unmapped.count(&WHOLE)).size();
        assert_eq!(self.host.count(segment.addresses(&WHOLE), MAPPED), mapped);

        let (mut in_use, mut large) = (Size::ZERO, Size::ZERO);
        let mut used =
            USABLE.filter(|&unit| !it.free.contains(unit) && !it.unmapped.contains(unit));
        while let Some(first) = used.next().map(|index| segment.unit(index)) {
            let (bin, is_slab) = (first.bin(), first.bin() != Bin::LARGE);
            assert_ne!(bin, Bin::NONE, "a unit in use belongs to nothing");
            let units = if is_slab {
                Units(bin.shape().units.into())
            } else {
                Units::covering(Big::Large(first).len())
            };
            let rest = used.by_ref().take(units.0 - 1).map(|index| segment.unit(index));
            for (depth, unit) in [first].into_iter().chain(rest).enumerate() {
                assert_eq!(unit, first.offset(depth as isize), "a run has a free unit");
                assert_eq!(unit.bin(), if is_slab || depth == 0 { bin } else { Bin::NONE });
                assert!(self.host.window().bin(unit.start()).is_none_or(|it| it == unit.bin()));
                assert!(!is_slab || unit.descriptor().depth.load(Relaxed) as usize == depth);
            }
            in_use += units.size();
            large += if is_slab { Size::ZERO } else { Big::Large(first).usable_size() };
            slabs.extend(is_slab.then_some(first));
        }
        let counts = it.counts(&USABLE);
        let [dirty, lazy, written] =
            [counts.dirty, counts.lazy, counts.written].map(|it| Units(it).size());
        [dirty, lazy, written, mapped, in_use, large]
    }
}
