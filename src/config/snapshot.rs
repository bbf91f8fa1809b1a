//! The switches: read from the environment once, without allocating, into an immutable value.

mod quantities;
mod reader;
mod spelling;
mod tunables;
mod variables;

use super::bins::Bin;
use super::header::{C7, CLASSES};
use crate::os::{lock::Lock, memory::KIB, process, system::System, text::Bytes};
use once_cell::race::OnceRef;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeaderMode {
    Full,
    Light,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profile {
    Default,
    Fast,
    Lean,
    Server,
    Debug,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purge {
    Adaptive,
    Eager,
    Never,
    /// Unused memory is kept for this many milliseconds: at least one, and at most a day's.
    After(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Report {
    Off,
    Text,
    Json,
}

/// Which code frees a tiny class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// C7, finished by the hot function.
    Ultra,
    /// C0-C6, finished by the hot function.
    Direct,
    /// The cold helper puts the block in the thread's cache.
    Cached,
    /// The cold helper also checks the slab's bitmap, and sends another shard's block home.
    Validated,
}

/// Which code writes a tiny block's header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeaderPath {
    Hot,
    Slow,
    Unified,
}

/// The longest path that the kernel takes, with its NUL.
pub const PATH_MAX: usize = libc::PATH_MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Snapshot {
    pub hotcold: bool,
    pub c7_ultra: bool,
    pub larson_fix: bool,
    pub hotfull: bool,
    pub header: HeaderMode,
    pub guard: bool,
    /// The profile is `DEBUG`, which widens the guard.
    pub debug: bool,
    /// One allocation in so many gets guard pages, or none if this is 0.
    pub guard_pages: u32,
    pub report: Report,
    pub abort_on_misuse: bool,
    pub purge: Purge,
    /// glibc's `MALLOC_TRIM_THRESHOLD_`. Its -1, for never, is `usize::MAX`.
    pub trim_threshold: Option<usize>,
    /// glibc's `MALLOC_PERTURB_`, or 0.
    pub perturb: u8,
    pub background: bool,
    /// In bytes, or `usize::MAX`.
    pub soft_limit: usize,
    /// In bytes, or `usize::MAX`.
    pub hard_limit: usize,
    /// Whether huge pages are wanted, and the system may give ones of 2 MiB.
    pub huge_pages: bool,
    /// Whether the system may give huge pages to memory that did not ask for them.
    pub huge_unasked: bool,
    /// How many CPUs the process could run on at start: at least 1.
    pub cpus: usize,
    /// An absolute path, or empty.
    pub heap_profile: &'static [u8],
    pub sample_bytes: usize,
    /// Or 0.
    pub dump_signal: i32,
    pub routes: [Route; CLASSES],
}

impl Snapshot {
    const fn of(profile: Profile) -> Self {
        let (lean, debug) = (matches!(profile, Profile::Lean), matches!(profile, Profile::Debug));
        Self {
            hotcold: true,
            c7_ultra: true,
            larson_fix: debug,
            hotfull: true,
            header: if matches!(profile, Profile::Fast) {
                HeaderMode::Off
            } else {
                HeaderMode::Full
            },
            guard: debug,
            debug,
            guard_pages: 0,
            report: Report::Off,
            abort_on_misuse: true,
            purge: if lean { Purge::Eager } else { Purge::Adaptive },
            trim_threshold: None,
            perturb: 0,
            background: matches!(profile, Profile::Server),
            soft_limit: usize::MAX,
            hard_limit: usize::MAX,
            huge_pages: !lean,
            huge_unasked: true,
            cpus: 1,
            heap_profile: &[],
            sample_bytes: 512 * KIB,
            dump_signal: 0,
            routes: [Route::Cached; CLASSES],
        }
    }

    fn route_of(&self, class: u8) -> Route {
        match class {
            C7 if self.c7_ultra && !self.guard => Route::Ultra,
            _ if self.larson_fix => Route::Validated,
            ..C7 if !self.guard => Route::Direct,
            _ => Route::Cached,
        }
    }

    pub fn header_path(&self) -> HeaderPath {
        match self {
            Self { hotfull: false, .. } => HeaderPath::Unified,
            Self { guard: true, .. } | Self { header: HeaderMode::Light, .. } => HeaderPath::Slow,
            _ => HeaderPath::Hot,
        }
    }

    /// The bytes of a tiny slot that its header takes.
    #[inline]
    pub fn header_len(&self) -> usize {
        usize::from(self.header != HeaderMode::Off)
    }

    /// Whether the guard covers every size, and records call stacks.
    #[inline]
    pub fn guards_all(&self) -> bool {
        self.guard && self.debug
    }

    #[inline]
    pub fn guards(&self, bin: Bin) -> bool {
        self.guard && (self.debug || bin.is_tiny())
    }

    /// Whether a report is more than one line.
    pub fn explains_misuse(&self) -> bool {
        self.guards_all() || self.guard_pages != 0
    }

    #[inline]
    pub fn counts(&self) -> bool {
        self.report != Report::Off
    }

    #[inline]
    pub fn samples(&self) -> bool {
        !self.heap_profile.is_empty()
    }
}

static CURRENT: OnceRef<'static, Snapshot> = OnceRef::new();

#[inline(always)]
pub fn snapshot() -> &'static Snapshot {
    CURRENT.get().unwrap_or_else(read_once)
}

/// The snapshot if it has been read, for paths that can do without a stack frame.
#[inline(always)]
pub fn try_snapshot() -> Option<&'static Snapshot> {
    CURRENT.get()
}

#[cold]
fn read_once() -> &'static Snapshot {
    static READING: Lock<()> = Lock::new(());
    static mut VALUE: Snapshot = Snapshot::of(Profile::Default);
    // A copy, because programs that set their process title overwrite the environment.
    static mut PATH: Bytes<PATH_MAX> = Bytes::new();
    let _reading = READING.lock();
    CURRENT.get_or_init(|| {
        let (value, path) = (&raw mut VALUE, &raw mut PATH);
        // SAFETY: the lock lets this run once, and nothing else names the two statics.
        let (value, path) = unsafe { (&mut *value, &mut *path) };
        *value = variables::read(process::trusted_environment, System::real(), path);
        value.routes = core::array::from_fn(|class| value.route_of(class as u8));
        value
    })
}
