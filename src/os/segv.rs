//! A first look at each `SIGSEGV`, which the program does not notice.
//!
//! A handler that the program installs later would replace ours, and Rust's runtime installs none if
//! it finds one. So the program's calls of `sigaction` and `signal` are sent here. The kernel gets
//! the program's flags and mask with our handler, which passes on what is not hakmem's.

use super::address::Address;
use super::loaded;
use core::ffi::{CStr, c_int, c_void};
use core::mem::{transmute, zeroed};
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGSEGV, sigaction, siginfo_t, ucontext_t};

/// What hakmem makes of a fault.
pub enum Verdict {
    NotOurs,
    /// The access will work now.
    Retry,
    /// The program must abort, unless its handler steps over the access. A JVM reads in this way
    /// to learn whether an address is readable.
    FatalUnlessSkipped,
}

type Examiner = fn(Address, &ucontext_t) -> Verdict;
type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
type Sigaction = unsafe extern "C" fn(c_int, *const sigaction, *mut sigaction) -> c_int;
type Signal = unsafe extern "C" fn(c_int, usize) -> usize;

static EXAMINER: AtomicUsize = AtomicUsize::new(0);
/// The program's handler, and whether it has asked for `SA_SIGINFO`.
static HANDLER: AtomicUsize = AtomicUsize::new(0);
static TAKES_INFO: AtomicBool = AtomicBool::new(false);

/// Strict ISO C gets the last of these for `signal`.
const NAMES: [&CStr; 3] = [c"sigaction", c"signal", c"__sysv_signal"];
static ORIGINALS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; _];

/// Call it once, at start.
pub fn install(examiner: Examiner) {
    EXAMINER.store(examiner as usize, SeqCst);
    let stand_ins = [
        set_action as Sigaction as usize,
        set::<1> as Signal as usize,
        set::<2> as Signal as usize,
    ];
    // A static program has no loader to ask.
    ORIGINALS[0].store(libc::sigaction as Sigaction as usize, SeqCst);
    for ((name, original), stand_in) in NAMES.into_iter().zip(&ORIGINALS).zip(stand_ins) {
        loaded::find_map(|object| {
            original.store(object.function(name)?, SeqCst);
            // SAFETY: here and below, each stand-in takes what its original does.
            unsafe { object.redefine([(name, Some(stand_in))].into_iter()) };
            Some(())
        });
    }
    let replacement = |address| {
        let index = ORIGINALS.iter().position(|it| address != 0 && it.load(SeqCst) == address);
        Some(stand_ins[index?])
    };
    // SAFETY: as above.
    loaded::for_each(|object| unsafe { object.rebind(replacement) });
    step_in_front(&current());
}

/// # Safety
/// As for the C library's `sigaction`.
unsafe fn original(signal: c_int, new: *const sigaction, old: *mut sigaction) -> c_int {
    // SAFETY: `install` has stored that function.
    unsafe { transmute::<usize, Sigaction>(ORIGINALS[0].load(SeqCst))(signal, new, old) }
}

/// The action as the kernel has it.
fn current() -> sigaction {
    // SAFETY: zeros are a valid action, and this changes none.
    unsafe {
        let mut action = zeroed();
        original(SIGSEGV, null(), &mut action);
        action
    }
}

fn is_ours(handler: usize) -> bool {
    [before_default as Handler as usize, before_handler as Handler as usize].contains(&handler)
}

/// The action as the program has set it.
fn as_seen(mut action: sigaction) -> sigaction {
    let (handler, takes_info) = match action.sa_sigaction {
        handler if !is_ours(handler) => return action,
        handler if handler == before_default as Handler as usize => (SIG_DFL, false),
        _ => (HANDLER.load(SeqCst), TAKES_INFO.load(SeqCst)),
    };
    action.sa_sigaction = handler;
    action.sa_flags &= if takes_info { !0 } else { !SA_SIGINFO };
    action
}

/// Installs the program's action, behind our handler.
fn step_in_front(action: &sigaction) -> c_int {
    let mut ours = sigaction { sa_flags: action.sa_flags | SA_SIGINFO, ..*action };
    match action.sa_sigaction {
        handler if handler == SIG_IGN || is_ours(handler) => ours = *action,
        // This stores nothing, since the child of a `vfork` does it in its parent's memory.
        SIG_DFL => ours.sa_sigaction = before_default as Handler as usize,
        handler => {
            HANDLER.store(handler, SeqCst);
            TAKES_INFO.store(action.sa_flags & SA_SIGINFO != 0, SeqCst);
            ours.sa_sigaction = before_handler as Handler as usize;
        }
    }
    // SAFETY: the action is the program's, or leads to it.
    unsafe { original(SIGSEGV, &ours, null_mut()) }
}

/// Whether a handler has been installed behind our back. It may pass signals on to ours, so ours
/// must not pass any to it.
fn is_displaced(action: &sigaction) -> bool {
    !is_ours(action.sa_sigaction) && ![SIG_DFL, SIG_IGN].contains(&action.sa_sigaction)
}

unsafe extern "C" fn set_action(
    signal: c_int,
    new: *const sigaction,
    old: *mut sigaction,
) -> c_int {
    // SAFETY: the C contract, by which the two may be the same.
    unsafe {
        let Some(before) = (signal == SIGSEGV).then(current).filter(|it| !is_displaced(it)) else {
            return original(signal, new, old);
        };
        let before = as_seen(before);
        let result = new.as_ref().map_or(0, step_in_front);
        if !old.is_null() {
            old.write(before);
        }
        result
    }
}

/// Lets the original choose the flags.
unsafe extern "C" fn set<const INDEX: usize>(signal: c_int, handler: usize) -> usize {
    let before = (signal == SIGSEGV).then(current).filter(|it| !is_displaced(it)).map(as_seen);
    // SAFETY: `install` has stored that function, and the rest is the C contract.
    let result =
        unsafe { transmute::<usize, Signal>(ORIGINALS[INDEX].load(SeqCst))(signal, handler) };
    let Some(before) = before.filter(|_| result != libc::SIG_ERR) else { return result };
    step_in_front(&current());
    before.sa_sigaction
}

/// # Safety
/// The arguments are a handler's. A handler that passes the signal on may leave them null.
unsafe fn verdict(info: *mut siginfo_t, context: *mut c_void) -> Verdict {
    /// The page is mapped, but not for this access.
    const SEGV_ACCERR: c_int = 2;
    // SAFETY: the caller's promise, and `install` has stored the function.
    unsafe {
        let examine = transmute::<usize, Examiner>(EXAMINER.load(SeqCst));
        match info.as_ref().zip(context.cast::<ucontext_t>().as_ref()) {
            Some((info, context)) if info.si_code == SEGV_ACCERR => {
                examine(Address(info.si_addr() as usize), context)
            }
            _ => Verdict::NotOurs,
        }
    }
}

unsafe extern "C" fn before_handler(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: these are a handler's arguments. On both targets, one that takes one ignores the rest.
    unsafe {
        let pass_on = || transmute::<usize, Handler>(HANDLER.load(SeqCst))(signal, info, context);
        match verdict(info, context) {
            Verdict::NotOurs => pass_on(),
            Verdict::Retry => {}
            Verdict::FatalUnlessSkipped => {
                let access = instruction(&*context.cast());
                pass_on();
                if instruction(&*context.cast()) == access {
                    libc::abort();
                }
            }
        }
    }
}

unsafe extern "C" fn before_default(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: these are a handler's arguments, and zeros are the default action.
    unsafe {
        match verdict(info, context) {
            Verdict::NotOurs => original(signal, &zeroed(), null_mut()),
            Verdict::Retry => return,
            Verdict::FatalUnlessSkipped => libc::abort(),
        };
        // A fault comes again by itself, and the core dump then shows it as it was.
        if info.as_ref().is_none_or(|info| info.si_code <= 0 || info.si_code == libc::SI_KERNEL) {
            libc::raise(signal);
        }
    }
}

fn instruction(context: &ucontext_t) -> usize {
    #[cfg(target_arch = "x86_64")]
    return context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    return context.uc_mcontext.pc as usize;
}

/// Whether the access that faulted was a write, if the kernel says.
#[cfg(target_arch = "x86_64")]
pub fn is_write(context: &ucontext_t) -> Option<bool> {
    Some(context.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 != 0)
}

/// Whether the access that faulted was a write, if the kernel says.
#[cfg(target_arch = "aarch64")]
pub fn is_write(context: &ucontext_t) -> Option<bool> {
    /// Records follow the registers, each with a magic number and its size.
    const RECORDS: core::ops::Range<usize> = 288..288 + 4096 - 16;
    const ESR_MAGIC: u32 = 0x4553_5201;
    let (start, mut at) = (&raw const context.uc_mcontext as usize, RECORDS.start);
    while RECORDS.contains(&at) {
        // SAFETY: the words are inside the context.
        match unsafe { ((start + at) as *const [u32; 3]).read_unaligned() } {
            [ESR_MAGIC, _, syndrome] => return Some(syndrome & 1 << 6 != 0),
            [_, size, _] if size > 0 => at += size as usize,
            _ => break,
        }
    }
    None
}
