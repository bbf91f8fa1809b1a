//! The report that `HAKMEM_STATS` prints at exit, and its way to a stderr that may be closed by then.

use super::stats::Reading;
use crate::config::snapshot::{Report, snapshot};
use crate::os::{lock::Lock, text::File};

/// A copy of stderr and its identity. Many programs close stderr on their way out.
static SPARE_STDERR: Lock<Option<(File, (u64, u64))>> = Lock::new(None);

/// For the constructor.
#[cold]
pub fn prepare() {
    if snapshot().counts() {
        *SPARE_STDERR.lock() = File::STDERR.duplicate().ok().zip(File::STDERR.identity().ok());
    }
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
