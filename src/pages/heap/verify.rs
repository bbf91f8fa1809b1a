//! The heap verifier.

use super::{Bin, PageHeap, Relaxed, UNIT, Unit};
use crate::pages::fake::FakeOs;
use std::vec::Vec;

impl PageHeap<FakeOs> {
    /// Checks that the bit sets, the descriptors, the window, the totals and the kernel all tell
    /// the same story. Returns the first unit of each slab.
    pub fn verify(&self) -> Vec<Unit> {
        let (mut slabs, mut slab_bytes, mut big_bytes) =
            (Vec::new(), 0, self.mappings.verify(&self.os));
        let mut used = self.runs.verify(&self.os).into_iter();
        while let Some(first) = used.next() {
            let (bin, is_slab) = (first.bin(), first.bin() != Bin::LARGE);
            assert_ne!(bin, Bin::NONE, "a unit in use belongs to nothing");
            let units = match is_slab {
                true => bin.shape().units as usize,
                false => first.descriptor().units.load(Relaxed) as usize,
            };
            for (depth, unit) in [first].into_iter().chain(used.by_ref()).take(units).enumerate() {
                assert_eq!(unit, first.offset(depth as isize), "a run has a free unit");
                assert_eq!(unit.bin(), if is_slab || depth == 0 { bin } else { Bin::NONE });
                assert!(
                    self.window.bin(unit.start()).is_none_or(|published| published == unit.bin())
                );
                assert!(!is_slab || unit.descriptor().depth.load(Relaxed) as usize == depth);
            }
            *(if is_slab { &mut slab_bytes } else { &mut big_bytes }) += units * UNIT;
            slabs.extend(is_slab.then_some(first));
        }
        assert_eq!((slab_bytes, big_bytes), (self.slabs, self.big));
        assert!(self.os.resident() <= self.footprint().resident);
        slabs
    }
}
