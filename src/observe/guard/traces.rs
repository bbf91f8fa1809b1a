//! The call stacks of `DEBUG`, each kept once. They are never removed.

use crate::config::snapshot::snapshot;
use crate::meta::pool::POOL;
use crate::observe::stack::{Start, Trail};
use crate::os::process::scramble;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use once_cell::race::OnceRef;

/// Frames from the innermost outwards, then zeros. The first few are hakmem's own.
pub type Trace = [usize; 16];

/// One more than an index into the table, or 0 for none.
pub type TraceId = u32;

/// With their frames, so many take 144 MiB. Later ones are not recorded.
const MOST: usize = 1 << 20;
const ID_BITS: u32 = MOST.ilog2() + 1;
const PROBES: usize = 16;

#[repr(C)]
struct Table {
    /// A tree of guesses, by hash. The first is by the stack pointer. Each next one is by the return
    /// address at which the one before proved wrong, so a known stack needs no walk. A guess is a
    /// trail's address in cache lines, and then its ID.
    guesses: [AtomicUsize; 1 << 18],
    /// A stack's hash, which is trusted to tell it from all others, and its address.
    entries: [[AtomicUsize; 2]; MOST],
}

static TABLE: OnceRef<'static, Table> = OnceRef::new();

/// The caller's stack, if the settings ask for stacks.
#[inline(always)]
pub fn here() -> TraceId {
    if snapshot().guards_all() { identify(Start::note(&mut [0; 3])).unwrap_or(0) } else { 0 }
}

/// Zeroed memory for a `T`, which is big enough to get a mapping of its own.
///
/// # Safety
/// Zeros are a valid `T`.
pub unsafe fn zeroed<T>() -> Option<&'static T> {
    const { assert!(size_of::<T>() > 1 << 16) };
    // SAFETY: the caller's promise.
    POOL.take(size_of::<T>()).map(|chunk| unsafe { chunk.cast().as_ref() })
}

#[inline(never)]
fn identify(words: &[usize; 3]) -> Option<TraceId> {
    // SAFETY: the table holds only integers.
    let table = TABLE.get_or_try_init(|| unsafe { zeroed::<Table>() }.ok_or(())).ok()?;
    let start = Start::at(words)?;
    let (mut key, mut agreed) = (scramble(start.stack_pointer()), 0);
    loop {
        let guess = &table.guesses[key % table.guesses.len()];
        let word = guess.load(Acquire);
        // SAFETY: a guess is 0, or was made below.
        let trail = unsafe { ((word >> ID_BITS << 6) as *const Trail).as_ref() };
        match trail.map(|trail| trail.parting(start)) {
            Some(None) => return Some((word % (1 << ID_BITS)) as TraceId),
            Some(Some((depth, found))) if depth >= agreed => {
                (key, agreed) = (scramble(key ^ found), depth + 1)
            }
            _ => {
                let id = table.intern(&Trail::walk(start))?;
                let address = table.get(id).map_or(0, |trail| &raw const *trail as usize);
                guess.store(address >> 6 << ID_BITS | id as usize, Release);
                return Some(id);
            }
        }
    }
}

impl Table {
    #[inline(always)]
    fn get(&self, id: TraceId) -> Option<&Trail> {
        let [_, address] = self.entries.get((id as usize).wrapping_sub(1))?;
        // SAFETY: `add` has written a trail there, which stays.
        unsafe { (address.load(Acquire) as *const Trail).as_ref() }
    }

    fn intern(&self, trail: &Trail) -> Option<TraceId> {
        let hash = trail.hash() >> 1 | 1 << 62;
        let index = (hash..).take(PROBES).map(|index| index % MOST).find(|&index| {
            let known = self.entries[index][0].load(Relaxed);
            known == hash || known == 0 && add(&self.entries[index], hash, trail)
        });
        Some(index? as TraceId + 1)
    }
}

#[cold]
fn add([key, address]: &[AtomicUsize; 2], hash: usize, trail: &Trail) -> bool {
    if let Err(theirs) = key.compare_exchange(0, hash, AcqRel, Relaxed) {
        return theirs == hash;
    }
    if let Some(chunk) = POOL.take(size_of::<Trail>()) {
        // SAFETY: the chunk is ours, big enough and aligned.
        unsafe { chunk.cast().write(*trail) };
        address.store(chunk.as_ptr() as usize, Release);
    }
    true
}

pub fn get(id: TraceId) -> Trace {
    TABLE.get().and_then(|table| table.get(id)).map(Trail::frames).unwrap_or_default()
}
