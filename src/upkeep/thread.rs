//! Ties a cache to the calling thread, for as long as that lives.

use super::ALLOCATOR;
use crate::cache::{BLANK, Cache, Modes, Thread};
use crate::config::{snapshot::snapshot, tuning};
use crate::os::{c_library::keeping_errno, clock::ThreadClock, tls};
use core::ffi::c_void;
use core::ptr;
use once_cell::race::OnceNonZeroUsize;

/// Among thousands of threads most hardly allocate, and a cache would double what each costs. So
/// where shards are scarce, and after its destructors, a thread first makes this many calls without
/// one. It counts them in its spare TLS word.
const CALLS_WITHOUT_CACHE: usize = 128;

/// What is switched on at present.
#[inline]
pub fn modes() -> Modes {
    Modes {
        samples: tuning::sample_rate() != 0,
        meters: snapshot().dump_signal != 0 || Cache::current().meter.is_read.get(),
        perturbs: tuning::perturb(snapshot()) != 0,
    }
}

/// This thread's cache, after giving it one of its own if it should have one.
#[inline]
pub fn cache() -> &'static Cache {
    if !Cache::current().is_attached() {
        attach_if_worth_it();
    }
    Cache::current()
}

/// Like `cache`, for a thread that must be known to the registry.
pub fn own_cache() -> &'static Cache {
    tls::spare().update(|calls| calls.max(CALLS_WITHOUT_CACHE));
    cache()
}

/// The key whose destructor tells of a thread's end.
fn key() -> Option<libc::pthread_key_t> {
    static KEY: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is writable, and the C library allocates nothing here.
        let is_made = unsafe { libc::pthread_key_create(&mut key, Some(detach)) } == 0;
        (usize::from(is_made) * (key as usize + 1)).try_into()
    };
    KEY.get_or_try_init(create).ok().map(|key| (key.get() - 1) as libc::pthread_key_t)
}

#[cold]
fn attach_if_worth_it() {
    let (calls, modes) = (tls::spare().replace(tls::spare().get().saturating_add(1)), modes());
    if calls < CALLS_WITHOUT_CACHE
        && !(calls == 0 && (modes.samples || ALLOCATOR.caches.has_vacant_shard()))
    {
        return;
    }
    ALLOCATOR.pages().look_at_clock();
    let thread = Thread { key: tls::address(), clock: ThreadClock::current() };
    let Some(cache) = ALLOCATOR.caches.attach(thread, modes) else { return };
    // First, because glibc calls `calloc` for a key beyond its first 32.
    tls::set(ptr::from_ref(cache) as usize);
    if let Some(key) = key() {
        // SAFETY: the key exists, and its value is never read.
        keeping_errno(|| unsafe { libc::pthread_setspecific(key, ptr::from_ref(cache).cast()) });
    }
}

/// A later destructor that allocates much gets a cache again, and brings this back in the next
/// round. After the last round, the cache stays registered until its key or a visitor comes by.
#[cold]
unsafe extern "C" fn detach(_: *mut c_void) {
    let cache = Cache::current();
    tls::set(&raw const BLANK as usize);
    tls::spare().set(1);
    // SAFETY: the thread's word no longer leads to the cache.
    unsafe { ALLOCATOR.caches.detach(cache) };
}
