//! A profile as plain words, which is how it leaves the profiler's lock and the process. The
//! `hakmem` command builds this file too.
//!
//! The words are the rate and an address in the program's code, and then for each call stack its
//! four values, its number of frames and the frames.

/// The words before a stack's frames.
const HEAD: usize = 5;

pub struct Table<'a> {
    pub rate: usize,
    pub program: usize,
    sites: &'a mut [usize],
}

impl<'a> Table<'a> {
    /// Gives `None` if the words are not a whole table.
    pub fn parse(words: &'a mut [usize]) -> Option<Self> {
        let (&mut [rate, program], sites) = words.split_first_chunk_mut()?;
        let table = Self { rate, program, sites };
        let used: usize = table.sites().map(|(_, frames)| HEAD + frames.len()).sum();
        (used == table.sites.len()).then_some(table)
    }

    /// Each stack's blocks and bytes allocated, its blocks and bytes live, and its frames.
    pub fn sites(&self) -> impl Iterator<Item = ([usize; 4], &[usize])> {
        let mut rest = &*self.sites;
        core::iter::from_fn(move || {
            let &[values @ .., len] = rest.split_off(..HEAD)?.first_chunk::<HEAD>()?;
            Some((values, rest.split_off(..len)?))
        })
    }

    /// Each frame once, in order.
    pub fn into_addresses(self) -> &'a [usize] {
        let (words, mut next, mut len) = (self.sites, 0, 0);
        while let Some(&frames) = words.get(next + HEAD - 1) {
            words.copy_within(next + HEAD..next + HEAD + frames, len);
            (next, len) = (next + HEAD + frames, len + frames);
        }
        words[..len].sort_unstable();
        let mut distinct = 0;
        for index in 0..len {
            if words[..distinct].last() != Some(&words[index]) {
                words[distinct] = words[index];
                distinct += 1;
            }
        }
        &words[..distinct]
    }
}

#[cfg(test)]
mod tests {
    use super::Table;

    #[test]
    fn only_a_whole_table_is_read() {
        let mut words = [512, 9, 1, 2, 3, 4, 2, 30, 10, 5, 6, 7, 8, 3, 20, 30, 10];
        let is_whole = |&len: &usize| Table::parse(&mut words[..len]).is_some();
        assert!((0..=17).filter(is_whole).eq([2, 9, 17]));
        assert!(Table::parse(&mut [512, 9, 1, 2, 3, 4, usize::MAX]).is_none());
        let table = Table::parse(&mut words).unwrap();
        assert_eq!(table.sites().last(), Some(([5, 6, 7, 8], &[20, 30, 10][..])));
        assert_eq!(table.into_addresses(), [10, 20, 30]);
    }
}
