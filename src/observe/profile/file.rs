//! Writing the profile in the text format of gperftools, which `pprof` reads.

use super::{Amount, PROFILE, Profile};
use crate::config::snapshot::{PATH_MAX, snapshot};
use crate::os::process;
use crate::os::text::{Bytes, File, say};
use core::ffi::{CStr, c_int};
use core::fmt::{Display, Write, from_fn};

fn amounts(live: Amount, total: Amount) -> impl Display {
    from_fn(move |out| {
        write!(out, "{}: {} [{}: {}] @", live.blocks, live.bytes, total.blocks, total.bytes)
    })
}

impl Profile {
    fn text(&self) -> impl Display {
        from_fn(|out| {
            let live =
                self.sites.iter().map(|site| site.live).fold(Amount::default(), Amount::plus);
            let total =
                self.sites.iter().map(|site| site.total).fold(Amount::default(), Amount::plus);
            // "heapprofile" tells pprof that the figures need no scaling.
            writeln!(out, "heap profile: {} heapprofile", amounts(live, total))?;
            for site in self.sites.iter() {
                write!(out, "{}", amounts(site.live, site.total))?;
                self.frames_of(site).iter().try_for_each(|frame| write!(out, " {frame:#x}"))?;
                writeln!(out)?;
            }
            writeln!(out, "\nMAPPED_LIBRARIES:")
        })
    }
}

/// Runs `work` on a file, and closes it.
fn with_file(
    path: &CStr,
    flags: c_int,
    work: impl FnOnce(File) -> Result<(), c_int>,
) -> Result<(), c_int> {
    let file = File::open(path, flags)?;
    let result = work(file);
    file.close();
    result
}

/// Writes `PATH.PID`. The error is an errno value.
#[cold]
pub fn dump() -> Result<(), c_int> {
    if !snapshot().samples() {
        return Err(libc::ENOTSUP);
    }
    let mut path = Bytes::<PATH_MAX>::new();
    let named =
        path.push(snapshot().heap_profile).and_then(|()| write!(path, ".{}\0", process::id()));
    let path = named
        .ok()
        .and(CStr::from_bytes_with_nul(path.as_slice()).ok())
        .ok_or(libc::ENAMETOOLONG)?;
    // Held throughout, so that two dumps do not mix.
    let profile = PROFILE.lock();
    with_file(path, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_NOFOLLOW, |out| {
        out.print(format_args!("{}", profile.text()))?;
        with_file(c"/proc/self/maps", libc::O_RDONLY, |maps| {
            loop {
                match maps.read(&mut [0; 1024])? {
                    [] => return Ok(()),
                    bytes => out.write_all(bytes)?,
                }
            }
        })
    })
}

pub fn dump_or_complain() {
    if let Err(errno) = dump() {
        let (path, id) = (snapshot().heap_profile.escape_ascii(), process::id());
        let cause = match errno {
            libc::ENOENT => "no such directory",
            libc::EACCES | libc::EROFS => "permission denied",
            libc::ENOSPC => "the disk is full",
            _ => "see errno(3)",
        };
        say(format_args!("cannot write the heap profile {path}.{id}: {cause} (errno {errno})"));
    }
}
