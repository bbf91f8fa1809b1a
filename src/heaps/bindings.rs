//! A keeper's fronts, and which heap and thread each serves.

use super::front::{Front, user_of};
use super::record::PrivateHeap;
use crate::cache::{Cache, watch::Watch};
use crate::os::clock::Moment;
use crate::os::epoch;
use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::compiler_fence;

const FRONTS: usize = 32;
const FRONTS_OF_A_THREAD: usize = 8;
/// A thread that has all its fronts takes one from another heap once in this many calls without.
/// So cycling through many heaps costs a lock for each call, and not a flush and a refill as well.
const PATIENCE: usize = 64;

pub(super) struct Binding {
    front: Option<&'static Front>,
    /// Null if the front is vacant.
    heap: *const PrivateHeap,
    /// When the user last came to the keeper with it.
    pub used_at: Moment,
    /// Changes whenever the heap is pointed to the front.
    pub serial: u32,
    /// The epoch of that time.
    pub epoch: u32,
    pub watch: Watch,
}

// SAFETY: a heap ends its bindings, under the keeper's lock, before it ends.
unsafe impl Send for Binding {}

impl Binding {
    /// The heap lasts while the keeper is locked.
    #[inline]
    pub fn get<'a>(&self) -> Option<(&'a PrivateHeap, &'static Front)> {
        // SAFETY: as for `Send`.
        Some((unsafe { self.heap.as_ref() }?, self.front?))
    }

    /// Whether the heap points to the front.
    #[inline]
    pub fn is_current(&self) -> bool {
        self.get().is_some_and(|(heap, front)| ptr::eq(heap.front.load(Relaxed), front))
    }

    /// Points the heap away from the front. The user may still be in it.
    #[inline]
    pub fn revoke(&self) {
        if let Some((heap, _)) = self.get().filter(|_| self.is_current()) {
            heap.front.store(Front::nobodys(), Release);
        }
    }

    /// The front is revoked and empty.
    #[inline]
    pub fn vacate(&mut self) {
        compiler_fence(SeqCst);
        self.heap = ptr::null();
    }

    /// The front is vacant, or already this thread's for this heap.
    #[inline]
    pub fn bind(&mut self, heap: &PrivateHeap, cache: &Cache) -> Option<&'static Front> {
        let front = self.front?;
        front.set_user(user_of(cache));
        compiler_fence(SeqCst);
        (self.heap, self.watch) = (heap, Watch::NONE);
        (self.serial, self.epoch) = (self.serial.wrapping_add(1), epoch::current());
        heap.front.store(ptr::from_ref(front).cast_mut(), Release);
        Some(front)
    }

    #[inline]
    pub fn is_of(&self, cache: &Cache) -> bool {
        self.get().is_some_and(|(_, front)| front.user() == user_of(cache))
    }
}

/// Each change leaves the table sound at every store, so a `fork` needs no recovery here.
pub(super) struct Bindings {
    len: usize,
    misses: usize,
    all: [Binding; FRONTS],
}

impl Bindings {
    pub const fn new() -> Self {
        const NONE: Binding = Binding {
            front: None,
            heap: ptr::null(),
            used_at: Moment(0),
            serial: 0,
            epoch: 0,
            watch: Watch::NONE,
        };
        Self { len: 0, misses: 0, all: [NONE; _] }
    }

    #[inline]
    pub fn all(&mut self) -> &mut [Binding] {
        &mut self.all[..self.len]
    }

    #[inline]
    fn iter(&self) -> core::slice::Iter<'_, Binding> {
        self.all[..self.len].iter()
    }

    pub fn fronts(&self) -> impl Iterator<Item = &'static Front> {
        self.iter().filter_map(|it| Some(it.get()?.1))
    }

    #[inline]
    pub fn of(&mut self, heap: &PrivateHeap) -> impl Iterator<Item = &mut Binding> {
        self.all().iter_mut().filter(move |it| ptr::eq(it.heap, heap))
    }

    pub fn fronts_of(&self, heap: &PrivateHeap) -> impl Iterator<Item = &'static Front> {
        self.iter().filter(move |it| ptr::eq(it.heap, heap)).filter_map(|it| it.front)
    }

    #[inline]
    fn has_quota(&self, cache: &Cache) -> bool {
        self.iter().filter(|it| it.is_of(cache)).count() < FRONTS_OF_A_THREAD
    }

    /// Whether one more front would serve this thread.
    #[inline]
    pub fn can_grow(&self, cache: &Cache) -> bool {
        cache.is_attached() && self.len < FRONTS && self.has_quota(cache)
    }

    pub fn add(&mut self, front: &'static Front) -> Option<()> {
        self.all.get_mut(self.len)?.front = Some(front);
        compiler_fence(SeqCst);
        self.len += 1;
        Some(())
    }

    /// The binding that this thread should use for a heap that does not point to a front of its
    /// own. If it serves another heap, it is this thread's, and has to be flushed first.
    #[inline]
    pub fn choose(&mut self, heap: &PrivateHeap, cache: &Cache) -> Option<usize> {
        let own = || self.iter().enumerate().filter(|(_, it)| it.is_of(cache));
        let vacant = || self.iter().position(|it| it.heap.is_null());
        let found = (own().find(|(_, it)| ptr::eq(it.heap, heap)).map(|it| it.0))
            .or_else(|| vacant().filter(|_| self.has_quota(cache)))
            .or_else(|| own().find(|(_, it)| !it.is_current()).map(|it| it.0));
        if found.is_some() {
            return found;
        }
        let turn = Some(self.misses + 1).filter(|misses| misses % PATIENCE == 0);
        let victim = turn.and_then(|it| own().nth((it / PATIENCE).checked_rem(own().count())?));
        let victim = victim.map(|it| it.0);
        self.misses += 1;
        victim
    }
}
