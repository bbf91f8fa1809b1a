//! All the thread caches: giving one to a new thread, and taking it back when the thread ends.

use super::{BLANK, Cache, budget};
use crate::config::snapshot::snapshot;
use crate::meta::pool::POOL;
use crate::os::{glibc::keeping_errno, lock::Lock, process::scramble, tls};
use crate::slabs::{self, THREAD_SHARDS};
use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The caches of this many finished threads wait, whole and warm, for new threads.
const MAX_PARKED: usize = 16;
const BUCKETS: usize = 128;
/// A thread with no cache counts its calls in its spare TLS word.
const CALLS_WITHOUT_CACHE: usize = 128;
/// That word after the thread's destructors: it must not get another cache.
const RETIRED: usize = usize::MAX;

type Link = Option<&'static Cache>;

/// A cache's place in the registry.
pub struct Entry {
    /// The address of the owning thread's TLS word.
    owner: Cell<usize>,
    next: Cell<Link>,
}

impl Entry {
    pub const fn new() -> Self {
        Self { owner: Cell::new(0), next: Cell::new(None) }
    }
}

pub struct Registry {
    /// Chains of the caches in use, by owner.
    buckets: [Link; BUCKETS],
    parked: [Link; MAX_PARKED],
    /// Threads on each shard.
    loads: [u32; THREAD_SHARDS],
    key: Option<libc::pthread_key_t>,
}

pub static REGISTRY: Lock<Registry> = Lock::new(Registry {
    buckets: [None; BUCKETS],
    parked: [None; MAX_PARKED],
    loads: [0; THREAD_SHARDS],
    key: None,
});
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// How many threads have a cache.
pub fn threads() -> usize {
    THREADS.load(Relaxed)
}

fn chain(head: Link) -> impl Iterator<Item = &'static Cache> {
    core::iter::successors(head, |cache| cache.entry.next.get())
}

impl Registry {
    pub fn caches(&self) -> impl Iterator<Item = &'static Cache> {
        self.buckets
            .iter()
            .flat_map(|&head| chain(head))
            .chain(self.parked.iter().flatten().copied())
    }

    /// The key whose destructor tells of a thread's end.
    pub fn key(&mut self) -> Option<libc::pthread_key_t> {
        if self.key.is_none() {
            let mut key = 0;
            // SAFETY: `key` is writable, and glibc allocates nothing here.
            self.key =
                (unsafe { libc::pthread_key_create(&mut key, Some(detach)) } == 0).then_some(key);
        }
        self.key
    }

    fn insert(&mut self, cache: &'static Cache) {
        cache.entry.owner.set(tls::address());
        cache.entry.next.set(self.buckets[scramble(tls::address()) % BUCKETS].replace(cache));
        self.loads[cache.shard()] += 1;
        THREADS.store(threads() + 1, Relaxed);
    }

    /// Removes the cache that is registered under this thread's TLS address.
    fn remove(&mut self) -> Link {
        let head = &mut self.buckets[scramble(tls::address()) % BUCKETS];
        let cache = chain(*head).find(|cache| cache.entry.owner.get() == tls::address())?;
        let leads_to_it =
            |other: &&Cache| other.entry.next.get().is_some_and(|next| ptr::eq(next, cache));
        match chain(*head).find(leads_to_it) {
            Some(previous) => previous.entry.next.set(cache.entry.next.get()),
            None => *head = cache.entry.next.get(),
        }
        self.loads[cache.shard()] -= 1;
        THREADS.store(threads() - 1, Relaxed);
        Some(cache)
    }

    fn unpark(&mut self) -> Link {
        self.parked.iter_mut().rev().find_map(Option::take)
    }

    fn cache_for_new_thread(&mut self) -> Link {
        // A thread whose first call came after its destructors left its cache registered. It is
        // certainly gone once another thread has its TLS address.
        let cache = self.remove().or_else(|| self.unpark()).or_else(create)?;
        if self.loads[cache.shard()] > 0 {
            let idlest = (0..THREAD_SHARDS).min_by_key(|&shard| self.loads[shard])?;
            slabs::open_shard(idlest);
            cache.shard.set(idlest as u8);
        }
        self.insert(cache);
        Some(cache)
    }

    /// In the child of a `fork`: the other threads are gone, perhaps halfway through a push, so
    /// their caches are abandoned.
    pub fn forget_other_threads(&mut self) {
        let own = Some(Cache::current()).filter(|cache| cache.attached);
        (self.buckets, self.loads) = ([None; BUCKETS], [0; THREAD_SHARDS]);
        THREADS.store(0, Relaxed);
        own.into_iter().for_each(|cache| self.insert(cache));
        budget::reset(self.caches().map(|cache| cache.history.capacity()));
    }
}

fn create() -> Link {
    let cache = POOL.lock().take(size_of::<Cache>())?.cast::<Cache>().as_ptr();
    // SAFETY: the chunk is big enough and aligned, and stays ours until `destroy`.
    unsafe {
        cache.write(Cache::blank());
        (*cache).configure(snapshot());
        Some(&*cache)
    }
}

/// `cache` is in no thread's TLS word, and not in the registry.
fn destroy(cache: &'static Cache) {
    cache.empty();
    // SAFETY: it came from the pool in `create`, and nothing refers to it any more.
    unsafe { POOL.lock().give(NonNull::from(cache).cast(), size_of::<Cache>()) };
}

/// Among thousands of threads most hardly allocate, and a cache would double what each costs.
#[cold]
pub(super) fn is_worth_a_cache() -> bool {
    let calls = tls::spare().get();
    tls::spare().set(calls.saturating_add(1));
    threads() < THREAD_SHARDS || calls >= CALLS_WITHOUT_CACHE || snapshot().samples()
}

/// Gives this thread a cache, if it has had none and there is memory for one.
#[cold]
pub fn attach() {
    if Cache::current().attached || tls::spare().get() == RETIRED {
        return;
    }
    snapshot();
    let mut registry = REGISTRY.lock();
    let (key, Some(cache)) = (registry.key(), registry.cache_for_new_thread()) else { return };
    drop(registry);
    // First, because glibc calls `calloc` for a key beyond its first 32.
    tls::set(ptr::from_ref(cache) as usize);
    if let Some(key) = key {
        // SAFETY: the key exists, and its value is never read.
        keeping_errno(|| unsafe { libc::pthread_setspecific(key, ptr::from_ref(cache).cast()) });
    }
}

#[cold]
unsafe extern "C" fn detach(_: *mut c_void) {
    let fit = Cache::current().make_fit_to_park();
    tls::set(&raw const BLANK as usize);
    tls::spare().set(RETIRED);
    let mut registry = REGISTRY.lock();
    let Some(cache) = registry.remove() else { return };
    match registry.parked.iter_mut().find(|place| place.is_none()) {
        Some(place) if fit => *place = Some(cache),
        _ => {
            drop(registry);
            destroy(cache);
        }
    }
}

/// Returns the blocks in the caches of finished threads to their slabs.
pub fn drop_parked() {
    core::iter::from_fn(|| REGISTRY.lock().unpark()).for_each(destroy);
}
