//! The report that `HAKMEM_STATS` prints at exit, and its way to a stderr that may be closed by then.

use super::stats::Reading;
use crate::config::snapshot::{Report, snapshot};
use crate::os::{c_library, lock::Lock, process, text::File};
use core::{ffi::c_void, ptr::null_mut};

/// A copy of stderr and its identity. Many programs close stderr on their way out.
static SPARE_STDERR: Lock<Option<(File, (u64, u64))>> = Lock::new(None);

/// For the constructor.
///
/// The reader of a pipe or a socket waits for every copy to close, and a daemon closes stderr so
/// that it stops waiting. So those are copied only when `exit` begins.
#[cold]
pub fn prepare() {
    if !snapshot().counts() {
        return;
    }
    if !File::STDERR.is_pipe_or_socket() {
        copy_stderr(null_mut());
    } else if process::is_main_thread() {
        c_library::before_exit_handlers(copy_stderr);
    }
}

extern "C" fn copy_stderr(_: *mut c_void) {
    *SPARE_STDERR.lock() = File::STDERR.duplicate().ok().zip(File::STDERR.identity().ok());
}

/// For the exit handler.
#[cold]
pub fn print() {
    let spare = *SPARE_STDERR.lock();
    let spare = spare.filter(|&(file, identity)| {
        File::STDERR.identity().is_err() && file.identity() == Ok(identity)
    });
    let stderr = spare.map_or(File::STDERR, |(file, _)| file);
    let _ = match snapshot().report {
        Report::Off => Ok(()),
        Report::Text => stderr.print(format_args!("{}", Reading::take().text())),
        Report::Json => stderr.print(format_args!("{}\n", Reading::take().json())),
    };
}
