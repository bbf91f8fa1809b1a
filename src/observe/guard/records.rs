//! What the guard knows of each block. It lies out of line, where no overrun reaches it, and
//! outlasts the block until its address is used again.
//!
//! A tree leads from an address to the table of its unit, which has a record for each slot.

use super::traces::TraceId;
use crate::config::bins::{Bin, UNIT};
use crate::meta::pool::{self, POOL};
use crate::os::address::{Address, Size};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicUsize};

/// The kernel gives higher addresses only on request.
const ADDRESS_BITS: u32 = 48;
const FAN: usize = 2048;
const LIVE: usize = 1;
const FREED: usize = 2;

/// Each link is a node's or a table's address, with the table's bin in its top byte.
static ROOT: [AtomicUsize; (1 << ADDRESS_BITS) / UNIT / FAN / FAN] =
    [const { AtomicUsize::new(0) }; _];

pub struct Record {
    /// The size, then 16 bits for the block's offset in its unit plus `LIVE` or `FREED`.
    word: AtomicUsize,
    allocated: AtomicU32,
    freed: AtomicU32,
}

impl Record {
    /// The record of the block that starts at `block`, if there has been one.
    #[inline]
    pub fn of(block: Address) -> Option<&'static Self> {
        let (bin, records) = table(link(block, false)?.load(Acquire))?;
        Some(&records[index(block, bin)]).filter(|it| it.offset() == Some(block.0 % UNIT))
    }

    /// Records a new block of `bin`, unless there is no memory.
    #[inline]
    pub fn begin(block: Address, bin: Bin, size: usize, trace: TraceId) -> Option<()> {
        let link = link(block, true)?;
        let mut word = link.load(Acquire);
        if word >> 56 != bin.index() {
            word = replace(link, word, bin.index() << 56, table_len(bin) * size_of::<Self>())?;
        }
        let record = &table(word)?.1[index(block, bin)];
        record.allocated.store(trace, Relaxed);
        record.word.store((size << 16) + block.0 % UNIT + LIVE, Relaxed);
        Some(())
    }

    pub fn end(&self, trace: TraceId) {
        self.freed.store(trace, Relaxed);
        self.word.store(self.word.load(Relaxed) & !LIVE | FREED, Relaxed);
    }

    /// The live block that `address` is in, if that starts within `reach` before it.
    #[cold]
    pub fn around(address: Address, reach: Size) -> Option<(Address, &'static Self)> {
        let units = (address.0.saturating_sub(reach.0) / UNIT..=address.0 / UNIT).rev();
        units.map(|unit| Address(unit * UNIT)).find_map(|unit| {
            table(link(unit, false)?.load(Acquire))?.1.iter().find_map(|record| {
                let block = unit + Size(record.offset()?);
                let holds = (block..=block + Size(record.size())).contains(&address);
                (holds && record.is_live()).then_some((block, record))
            })
        })
    }

    fn offset(&self) -> Option<usize> {
        let word = self.word.load(Relaxed);
        (word != 0).then_some((word % UNIT) & !(LIVE | FREED))
    }

    pub fn size(&self) -> usize {
        self.word.load(Relaxed) >> 16
    }

    pub fn is_live(&self) -> bool {
        self.word.load(Relaxed) & LIVE != 0
    }

    /// Those of the allocation and the free.
    pub fn traces(&self) -> [TraceId; 2] {
        [self.allocated.load(Relaxed), if self.is_live() { 0 } else { self.freed.load(Relaxed) }]
    }
}

/// `Bin::LARGE` stands for huge blocks too. Its shape makes every index 0.
#[inline]
fn index(block: Address, bin: Bin) -> usize {
    bin.shape().slot_near(block.0 % UNIT)
}

#[inline]
fn table_len(bin: Bin) -> usize {
    index(Address(UNIT - 1), bin) + 1
}

#[inline]
fn table(link: usize) -> Option<(Bin, &'static [Record])> {
    // SAFETY: `begin` made the link. The pool never unmaps a chunk so small, and any bytes are a record.
    unsafe {
        let (bin, start) = (Bin::from_byte((link >> 56) as u8), link << 8 >> 8);
        (link != 0).then(|| (bin, core::slice::from_raw_parts(start as _, table_len(bin))))
    }
}

/// The link to the table of the address's unit.
#[inline]
fn link(address: Address, makes_nodes: bool) -> Option<&'static AtomicUsize> {
    let unit = address.0 / UNIT;
    let mut link = ROOT.get(unit / FAN / FAN)?;
    for index in [unit / FAN % FAN, unit % FAN] {
        let node = match link.load(Acquire) {
            0 if makes_nodes => replace(link, 0, 0, size_of::<[AtomicUsize; FAN]>())?,
            0 => return None,
            node => node,
        };
        // SAFETY: a node has that many links, and stays for good.
        link = unsafe { &*(node as *const AtomicUsize).add(index) };
    }
    Some(link)
}

/// Makes `link` lead to zeroed bytes instead of `old`, unless another thread does so first. A table
/// is replaced only when its unit has a new bin, and so no live block.
#[cold]
fn replace(link: &AtomicUsize, old: usize, tag: usize, bytes: usize) -> Option<usize> {
    let chunk = POOL.take(bytes)?;
    let new = chunk.as_ptr() as usize | tag;
    // SAFETY: the chunk is ours and so long. What goes back came from the pool, with that size.
    unsafe {
        chunk.write_bytes(0, bytes);
        if let Err(theirs) = link.compare_exchange(old, new, AcqRel, Acquire) {
            pool::give(chunk, bytes);
            return Some(theirs);
        }
        if let Some((_, records)) = table(old) {
            pool::give(NonNull::from(records).cast(), size_of_val(records));
        }
    }
    Some(new)
}
