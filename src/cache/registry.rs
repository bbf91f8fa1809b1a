//! All the thread caches: giving one to a new thread, and taking it back when the thread ends.
//!
//! A cache in use is in a *bucket*, chosen by its thread's key. That of a finished thread waits,
//! whole and warm, at its shard's *seat*. Each has its own lock, so new threads seldom meet.

use super::claim::{Books, Claim, Owned};
use super::{Cache, Modes, budget::Budget, stack::Stack};
use crate::config::bins::Bin;
use crate::meta::pool::{self, POOLS, Pool};
use crate::os::address::Size;
use crate::os::clock::ThreadClock;
use crate::os::lock::{Guard, Lock, Recover};
use crate::os::{epoch, process::scramble};
use crate::pages::ledger::THREAD_SHARDS;
use crate::pages::{Host, purge::Effort};
use crate::slabs::{Heap, block::FreeBlock};
use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

type Link = Option<(&'static Cache, &'static Books)>;

/// Who owns a cache.
#[derive(Clone, Copy)]
pub struct Thread {
    /// A number that no other living thread has, and that a later thread often gets again.
    pub key: usize,
    pub clock: ThreadClock,
}

/// A cache's place in the registry. The cells belong to its bucket's lock.
#[derive(Default)]
pub(super) struct Entry {
    key: Cell<usize>,
    next: Cell<Option<&'static Cache>>,
    clock: AtomicI32,
    /// The owner's: the epoch in which it was registered.
    epoch: Cell<u32>,
}

impl Entry {
    pub fn clock(&self) -> ThreadClock {
        ThreadClock(self.clock.load(Relaxed))
    }
}

/// The first cache of a bucket, or the one at a seat.
struct Head(Option<&'static Cache>);

impl Recover for Head {
    /// A bucket is cleared in any case, and a seat changes in one store.
    fn recover(&mut self) {}
}

impl Head {
    fn chain(&self) -> impl Iterator<Item = (&'static Cache, &'static Books)> + use<> {
        let with_books = |cache: Option<&'static Cache>| cache.and_then(|it| Some((it, it.books?)));
        core::iter::successors(with_books(self.0), move |(_, books)| {
            with_books(books.entry.next.get())
        })
    }
}

#[repr(C)]
struct Place {
    head: Lock<Head>,
    /// Threads on the shard, or caches in the bucket. Written under the lock.
    load: AtomicU32,
    /// At a seat: whether a cache waits there.
    is_taken: AtomicBool,
}

impl Place {
    const fn new() -> Self {
        Self {
            head: Lock::new(Head(None)),
            load: AtomicU32::new(0),
            is_taken: AtomicBool::new(false),
        }
    }

    fn lock_to_add(&self, change: i32) -> Guard<'_, Head> {
        let head = self.head.lock();
        self.load.store(self.load.load(Relaxed).saturating_add_signed(change), Relaxed);
        head
    }
}

/// A heap with thread caches.
#[repr(C)]
pub struct Caches<H> {
    budget: Budget,
    /// The epoch that the buckets, the loads and the budget are of.
    epoch: AtomicU32,
    renewal: Lock<()>,
    /// The budget has refused a cache.
    is_short: AtomicBool,
    pub(super) tours: AtomicU32,
    buckets: [Place; BUCKETS],
    seats: [Place; THREAD_SHARDS],
    pub heap: Heap<H>,
}

const BUCKETS: usize = 64;

impl<H: Host> Caches<H> {
    pub const BUCKETS: usize = BUCKETS;

    pub const fn new(host: H) -> Self {
        Self {
            budget: Budget::new(),
            epoch: AtomicU32::new(0),
            renewal: Lock::new(()),
            is_short: AtomicBool::new(false),
            tours: AtomicU32::new(0),
            buckets: [const { Place::new() }; _],
            seats: [const { Place::new() }; _],
            heap: Heap::new(host),
        }
    }

    /// In the child of a `fork` the other threads are gone, perhaps halfway through a flush, so
    /// their caches are abandoned. The one that is left registers again.
    #[inline]
    fn forget_vanished_threads(&self) {
        #[cold]
        fn forget<H: Host>(caches: &Caches<H>) {
            let _renewal = caches.renewal.lock();
            match caches.epoch.load(Relaxed) {
                known if known == epoch::current() => return,
                0 => {}
                _ => {
                    let is_used =
                        |it: &&Place| it.load.load(Relaxed) > 0 || it.is_taken.load(Relaxed);
                    caches
                        .buckets
                        .iter()
                        .filter(is_used)
                        .for_each(|it| it.lock_to_add(i32::MIN).0 = None);
                    caches
                        .seats
                        .iter()
                        .filter(is_used)
                        .for_each(|it| drop(it.lock_to_add(i32::MIN)));
                    caches.budget.reset();
                }
            }
            caches.epoch.store(epoch::current(), Release);
        }
        if self.epoch.load(Acquire) != epoch::current() {
            forget(self);
        }
    }

    fn bucket(&self, key: usize) -> &Place {
        &self.buckets[scramble(key) % BUCKETS]
    }

    pub(super) fn pool(&self, shard: usize) -> &'static Pool {
        &POOLS[self.heap.pages.arena_of(shard)]
    }

    fn register(&self, (cache, books): (&'static Cache, &'static Books), thread: Thread) {
        let entry = &books.entry;
        // The budget of another epoch has been reset.
        if entry.epoch.replace(epoch::current()) != epoch::current() {
            let Owned(claim) = &mut Owned::wait_for(cache, books, self);
            (claim.state.grant, claim.state.evicted) = (Size::ZERO, false);
        }
        books.active_at.set(self.heap.pages.now());
        entry.key.set(thread.key);
        entry.clock.store(thread.clock.0, Relaxed);
        let mut head = self.bucket(thread.key).lock_to_add(1);
        entry.next.set(head.0.replace(cache));
    }

    /// Removes the cache that is registered under `key`. Its shard's load stays.
    fn unregister(&self, key: usize) -> Link {
        let bucket = Some(self.bucket(key)).filter(|it| it.load.load(Relaxed) > 0)?;
        let mut head = bucket.head.lock();
        let (cache, books) = head.chain().find(|(_, books)| books.entry.key.get() == key)?;
        let next = books.entry.next.take();
        match head
            .chain()
            .find(|(_, it)| it.entry.next.get().is_some_and(|it| core::ptr::eq(it, cache)))
        {
            Some((_, previous)) => previous.entry.next.set(next),
            None => head.0 = next,
        }
        bucket.load.store(bucket.load.load(Relaxed) - 1, Relaxed);
        drop(head);
        drop(Owned::wait_for(cache, books, self));
        Some((cache, books))
    }

    /// Whether a thread is using `shard`.
    pub(super) fn is_in_use(&self, shard: usize) -> bool {
        self.seats.get(shard).is_some_and(|seat| seat.load.load(Relaxed) > 0)
    }

    /// Whether a new thread would have a shard to itself.
    pub fn has_vacant_shard(&self) -> bool {
        self.forget_vanished_threads();
        (0..THREAD_SHARDS).any(|shard| !self.is_in_use(shard))
    }

    pub fn has_threads(&self) -> bool {
        (0..self.heap.pages.ledger.thread_shards()).any(|shard| self.is_in_use(shard))
    }

    /// Joins the lowest of the idlest shards, so that threads that come and go reuse a few caches.
    fn take_seat(&self) -> (usize, Link) {
        loop {
            let loads = || self.seats.iter().map(|seat| seat.load.load(Relaxed)).zip(0..);
            let (load, shard) =
                loads().find(|it| it.0 == 0).or_else(|| loads().min()).unwrap_or((0, 0));
            let (seat, mut head) = (&self.seats[shard], self.seats[shard].head.lock());
            if seat.load.load(Relaxed) <= load {
                seat.load.store(seat.load.load(Relaxed) + 1, Relaxed);
                seat.is_taken.store(false, Relaxed);
                return (shard, Head(head.0.take()).chain().next());
            }
        }
    }

    /// A cache for a thread that has none, if there is memory.
    pub fn attach(&self, thread: Thread, modes: Modes) -> Option<&'static Cache> {
        self.forget_vanished_threads();
        // A thread whose first call came after its destructors left its cache registered. It is
        // certainly gone once another thread has its key.
        let found = self.unregister(thread.key).or_else(|| {
            let (shard, parked) = self.take_seat();
            self.heap.pages.ledger.open_shard(shard);
            parked.or_else(|| self.create(shard, modes)).or_else(|| {
                drop(self.seats[shard].lock_to_add(-1));
                None
            })
        })?;
        found.0.reset_meter();
        self.register(found, thread);
        found.1.pace.ticks.set(0);
        found.1.pace.homing.set(0);
        found.0.follow(self.heap.pages.host.snapshot(), modes);
        Some(found.0)
    }

    /// # Safety
    /// `cache` came from `attach`, and its thread does not use it again.
    pub unsafe fn detach(&self, cache: &'static Cache) {
        self.rejoin(cache);
        if let Some((cache, books)) = cache.books.and_then(|it| self.unregister(it.entry.key.get()))
        {
            let seat = &self.seats[books.shard];
            books.active_at.set(self.heap.pages.now());
            self.leave(cache, books, seat.lock_to_add(-1));
        }
    }

    /// Registers this thread's cache again if the process has forked.
    #[inline]
    pub fn rejoin(&self, cache: &'static Cache) {
        self.forget_vanished_threads();
        if let Some(books) = cache.books.filter(|it| it.entry.epoch.get() != epoch::current()) {
            drop(self.seats[books.shard].lock_to_add(1));
            self.register(
                (cache, books),
                Thread { key: books.entry.key.get(), clock: ThreadClock::current() },
            );
        }
    }

    /// This thread's cache, unless it is blank, or a visitor or an interrupted call has it.
    #[inline]
    pub fn own(&self, cache: &'static Cache) -> Option<Owned<'_, H>> {
        self.rejoin(cache);
        Claim::try_new(cache, self).map(Owned::new)
    }

    /// The shard of a thread with this cache and key.
    #[inline]
    pub fn shard_of(&self, cache: &Cache, key: impl FnOnce() -> usize) -> usize {
        cache
            .books
            .map_or_else(|| scramble(key()) % self.heap.pages.ledger.thread_shards(), |it| it.shard)
    }

    /// A block for a thread of `shard` whose stack has none, unless there is no memory.
    pub fn underflow(&self, cache: &'static Cache, shard: usize, bin: Bin) -> Option<FreeBlock> {
        match self.own(cache) {
            Some(mut owned) => owned.underflow(bin),
            None => self.heap.take_one(shard, bin),
        }
    }

    /// Takes a block for which the stack has no room.
    pub fn overflow(&self, cache: &'static Cache, block: FreeBlock) {
        match self.own(cache) {
            Some(mut owned) => owned.overflow(block),
            None => self.heap.give_one(block),
        }
    }

    fn create(&self, shard: usize, modes: Modes) -> Link {
        let (pool, pages) = (self.pool(shard), &self.heap.pages);
        let books = pool.take(size_of::<Books>())?.cast::<Books>();
        // SAFETY: the chunks are big enough and aligned, and stay ours until `destroy`.
        unsafe {
            let Some(mut cache) = pool.take(size_of::<Cache>()).map(NonNull::cast::<Cache>) else {
                pool::give(books.cast(), size_of::<Books>());
                return None;
            };
            books.write(Books::new(shard, pages.now()));
            cache.write(Cache { books: Some(books.as_ref()), ..Cache::blank() });
            Bin::all().for_each(|bin| cache.as_mut().stacks[bin.index()] = Stack::of(bin));
            cache.as_ref().configure(pages.host.snapshot(), modes);
            Some((cache.as_ref(), books.as_ref()))
        }
    }

    /// The cache is in no thread's hands, and not in the registry, here and in `park`.
    pub(super) fn destroy(&self, cache: &'static Cache, books: &'static Books) {
        Owned::wait_for(cache, books, self).empty(&Effort::UNLIMITED);
        // SAFETY: both came from the pool in `create`, and nothing refers to them any more.
        unsafe {
            pool::give(NonNull::from(cache).cast(), size_of::<Cache>());
            pool::give(NonNull::from(books).cast(), size_of::<Books>());
        }
    }

    pub(super) fn park(&self, cache: &'static Cache, books: &'static Books) {
        self.leave(cache, books, self.seats[books.shard].head.lock());
    }

    fn leave(&self, cache: &'static Cache, books: &'static Books, mut seat: Guard<Head>) {
        if seat.0.is_none() {
            seat.0 = Some(cache);
            return self.seats[books.shard].is_taken.store(true, Relaxed);
        }
        drop(seat);
        self.destroy(cache, books);
    }

    pub(super) fn unpark_if(&self, shard: usize, wanted: impl FnOnce(&Books) -> bool) -> Link {
        let seat = Some(&self.seats[shard]).filter(|seat| seat.is_taken.load(Relaxed))?;
        let mut head = seat.head.lock();
        let parked = head.chain().next().filter(|(_, books)| wanted(books))?;
        head.0 = None;
        seat.is_taken.store(false, Relaxed);
        Some(parked)
    }

    /// The first answer of `pick` among a bucket's caches, which cannot be freed meanwhile.
    pub(super) fn find_in_bucket<T>(
        &self,
        bucket: usize,
        mut pick: impl FnMut(&'static Cache, &'static Books) -> Option<T>,
    ) -> Option<T> {
        self.forget_vanished_threads();
        let head = Some(&self.buckets[bucket]).filter(|it| it.load.load(Relaxed) > 0)?.head.lock();
        head.chain().find_map(|(cache, books)| pick(cache, books))
    }

    /// Calls `add` with each cache's blocks of each bin, those of finished threads included.
    pub fn census(&self, mut add: impl FnMut(Bin, usize)) {
        for bucket in 0..BUCKETS {
            self.find_in_bucket(bucket, |cache, books| {
                self.count(cache, books, &mut add);
                None::<()>
            });
        }
        for seat in self.seats.iter().filter(|seat| seat.is_taken.load(Relaxed)) {
            let head = seat.head.lock();
            head.chain().for_each(|(cache, books)| self.count(cache, books, &mut add));
        }
    }

    /// Calls `visit`, under a lock, with each thread that has a cache, its allocations up to its last
    /// tick, and its cached bytes.
    pub fn for_each_thread(&self, mut visit: impl FnMut(ThreadClock, u64, usize)) {
        for bucket in 0..BUCKETS {
            self.find_in_bucket(bucket, |cache, books| {
                let mut cached = 0;
                self.count(cache, books, |bin, count| cached += count * bin.shape().size as usize);
                visit(books.entry.clock(), cache.meter.allocations(), cached);
                None::<()>
            });
        }
    }

    /// What the caches may hold at present, all together.
    pub fn granted(&self) -> Size {
        self.budget.granted()
    }

    pub(super) fn ask_budget(&self, grant: &mut Size, capacity: Size) -> bool {
        let is_granted = self.budget.resize(grant, capacity, self.heap.pages.host.rules().caches);
        if !is_granted && !self.is_short() {
            self.is_short.store(true, Relaxed);
        }
        is_granted
    }

    /// Whether a cache has been refused since `forget_shortage`.
    #[inline]
    pub fn is_short(&self) -> bool {
        self.is_short.load(Relaxed)
    }

    pub fn forget_shortage(&self) {
        self.is_short.store(false, Relaxed);
    }
}
