//! A hash map from non-zero words, such as addresses, with linear probing.

use super::array::Array;
use crate::os::process::scramble;

pub struct Map<V: Copy> {
    /// Empty, or a power of two long and at most half full. A key of 0 marks a vacancy.
    entries: Array<(usize, V)>,
    len: usize,
}

impl<V: Copy + Default> Map<V> {
    pub const fn new() -> Self {
        Self { entries: Array::new(), len: 0 }
    }

    /// Where `key` is, or the vacancy where it would go.
    fn probe(&self, key: usize) -> Option<usize> {
        let mask = self.entries.len().checked_sub(1)?;
        (scramble(key) & mask..)
            .map(|at| at & mask)
            .find(|&at| [0, key].contains(&self.entries[at].0))
    }

    fn position(&self, key: usize) -> Option<usize> {
        self.probe(key).filter(|&at| self.entries[at].0 != 0)
    }

    pub fn get(&self, key: usize) -> Option<V> {
        self.position(key).map(|at| self.entries[at].1)
    }

    /// Makes sure that the next `insert` succeeds.
    pub fn reserve(&mut self) -> Option<()> {
        if 2 * (self.len + 1) > self.entries.len() {
            let entries = Array::filled((2 * self.entries.len()).max(8), (0, V::default()))?;
            let old = core::mem::replace(self, Self { entries, len: 0 });
            old.iter().try_for_each(|(key, value)| self.insert(key, value))?;
        }
        Some(())
    }

    pub fn insert(&mut self, key: usize, value: V) -> Option<()> {
        if self.position(key).is_none() {
            self.reserve()?;
            self.len += 1;
        }
        let at = self.probe(key)?;
        self.entries[at] = (key, value);
        Some(())
    }

    pub fn remove(&mut self, key: usize) -> Option<V> {
        let mut at = self.position(key)?;
        let value = self.entries[at].1;
        self.entries[at].0 = 0;
        self.len -= 1;
        // The rest of the cluster may have probed past the new vacancy, so place it again.
        loop {
            at = (at + 1) & (self.entries.len() - 1);
            let key = core::mem::take(&mut self.entries[at].0);
            if key == 0 {
                return Some(value);
            }
            let home = self.probe(key)?;
            self.entries[home] = (key, self.entries[at].1);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, V)> {
        self.entries.iter().copied().filter(|entry| entry.0 != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::Map;
    use std::collections::BTreeMap;

    #[test]
    fn agrees_with_a_btree_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut model) = (Map::new(), BTreeMap::new());
        for step in 0..50_000 {
            let key = random.usize(1..6000) << 16;
            assert_eq!(map.get(key), model.get(&key).copied());
            if random.bool() {
                map.insert(key, step).unwrap();
                model.insert(key, step);
            } else {
                assert_eq!(map.remove(key), model.remove(&key));
            }
        }
        assert_eq!(map.iter().collect::<BTreeMap<_, _>>(), model);
    }
}
