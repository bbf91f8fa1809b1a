//! The part of the heap verifier that checks the runs.

use super::*;
use crate::pages::fake::FakeOs;
use std::vec::Vec;

impl Runs {
    /// Checks the books against each other and against the kernel. Returns the units in use.
    pub fn verify(&self, os: &FakeOs) -> Vec<Unit> {
        let (mut dirty, mut mapped, mut used) = (0, self.metadata_bytes(), Vec::new());
        for segment in self.segments.iter() {
            assert_eq!(segment.written.without(&segment.dirty), Bits::EMPTY);
            assert_eq!(
                segment.dirty.without(&segment.free.without(&segment.unmapped)),
                Bits::EMPTY
            );
            for (bits, longest) in [segment.dirty, segment.free].iter().zip(segment.longest) {
                assert!(bits.stretches(&USABLE).all(|stretch| stretch.len() <= longest));
            }
            dirty += segment.dirty.count(&USABLE) * UNIT;
            mapped += (USABLE.len() - segment.unmapped.count(&USABLE)) * UNIT;
            for index in USABLE.filter(|&index| !segment.unmapped.contains(index)) {
                let (unit, free) = self.unit_at(segment.address(index)).unwrap();
                let page = os.page(unit.start()).expect("a mapped unit");
                assert!(!free || !page.written || segment.written.contains(index));
                assert!(!free || !page.resident || segment.dirty.contains(index));
                assert_eq!(page.huge, segment.is_huge(index / EXTENT_UNITS));
                used.extend((!free).then_some(unit));
            }
        }
        assert_eq!((dirty, mapped), (self.dirty, self.mapped));
        used
    }
}
