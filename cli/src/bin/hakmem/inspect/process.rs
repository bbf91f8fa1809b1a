//! Another process, through /proc. Nothing here stops or signals it.

use super::{printable, shared::Mapping};
use anyhow::{Error, Result, anyhow, ensure};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::{ffi::OsStrExt, fs::FileExt};
use std::path::PathBuf;

pub struct Process {
    pub pid: u32,
    /// It stays with this program, even if the process calls `exec` or its number is reused.
    memory: File,
}

pub struct Thread {
    /// As the command's PID namespace numbers it.
    pub id: u64,
    pub name: String,
}

/// The directories of the threads, the main one first.
fn tasks(pid: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().map(|it| it.path())
}

/// The directory of a thread that has memory, and its mappings. The main thread may have ended.
fn living(pid: u32) -> io::Result<(PathBuf, Vec<u8>)> {
    for directory in [PathBuf::from(format!("/proc/{pid}"))].into_iter().chain(tasks(pid)) {
        let maps = fs::read(directory.join("maps"))?;
        if !maps.is_empty() {
            return Ok((directory, maps));
        }
    }
    Err(ErrorKind::UnexpectedEof.into())
}

impl Process {
    pub fn open(pid: u32) -> Result<Self> {
        let open = |(directory, _): (PathBuf, _)| {
            File::options().read(true).write(true).open(directory.join("mem"))
        };
        let memory = living(pid).and_then(open).map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!("there is no process {pid}"),
            ErrorKind::UnexpectedEof => anyhow!("process {pid} has ended, or is the kernel's"),
            ErrorKind::PermissionDenied => anyhow!(
                "no permission to look into process {pid}: it takes a debugger's rights, so try sudo"
            ),
            _ => anyhow!("cannot look into process {pid}: {error}"),
        })?;
        Ok(Self { pid, memory })
    }

    fn explain(&self, error: io::Error) -> Error {
        match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::WriteZero | ErrorKind::NotFound => {
                anyhow!("process {} has ended, or has become another program", self.pid)
            }
            _ => anyhow!("cannot use the memory of process {}: {error}", self.pid),
        }
    }

    /// The text of its `maps`.
    pub fn maps(&self) -> Result<Vec<u8>> {
        Ok(living(self.pid).map_err(|error| self.explain(error))?.1)
    }

    pub fn read(&self, address: usize, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.memory.read_exact_at(&mut bytes, address as u64).map_err(|it| self.explain(it))?;
        Ok(bytes)
    }

    pub fn read_words<const N: usize>(&self, address: usize) -> Result<[usize; N]> {
        let words = words(&self.read(address, N * size_of::<usize>())?);
        Ok(std::array::from_fn(|index| words[index]))
    }

    pub fn write_words(&self, address: usize, words: &[usize]) -> Result<()> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        self.memory.write_all_at(&bytes, address as u64).map_err(|error| self.explain(error))
    }

    /// Takes or releases an advisory lock on `addresses`. Gives false if another command has it.
    pub fn set_lock(&self, addresses: Range<usize>, held: bool) -> Result<bool> {
        let lock = libc::flock {
            l_type: if held { libc::F_WRLCK } else { libc::F_UNLCK } as _,
            l_whence: libc::SEEK_SET as _,
            l_start: addresses.start as _,
            l_len: addresses.len() as _,
            l_pid: 0,
        };
        // SAFETY: the command takes a pointer to a `flock`.
        let done = unsafe { libc::fcntl(self.memory.as_raw_fd(), libc::F_OFD_SETLK, &lock) } == 0;
        let error = io::Error::last_os_error();
        ensure!(done || error.kind() == ErrorKind::WouldBlock, self.explain(error));
        Ok(done)
    }

    /// Where the command can open what the process calls `path`: under its root or, as `maps` names
    /// the files of a `chroot`, under ours.
    pub fn find_file(&self, path: &[u8]) -> Option<PathBuf> {
        let path = PathBuf::from(OsStr::from_bytes(path));
        let inside = living(self.pid).ok()?.0.join("root").join(path.strip_prefix("/").ok()?);
        [inside, path].into_iter().find(|path| path.is_file())
    }

    /// The file behind `mapping`. Root can open it even after it has been replaced or deleted.
    pub fn mapped_file(&self, mapping: &Mapping) -> Option<PathBuf> {
        let Range { start, end } = mapping.addresses;
        let link = PathBuf::from(format!("/proc/{}/map_files/{start:x}-{end:x}", self.pid));
        if link.is_file() { Some(link) } else { self.find_file(mapping.path) }
    }

    /// The threads, by the ids that the process itself sees.
    pub fn threads(&self) -> HashMap<u64, Thread> {
        let describe = |task: PathBuf| {
            let id = task.file_name()?.to_str()?.parse().ok()?;
            let status = String::from_utf8_lossy(&fs::read(task.join("status")).ok()?).into_owned();
            let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
            let own_id = ids.and_then(|ids| ids.split_whitespace().last()?.parse().ok());
            let name = printable(fs::read(task.join("comm")).ok()?.trim_ascii_end());
            Some((own_id.unwrap_or(id), Thread { id, name }))
        };
        tasks(self.pid).filter_map(describe).collect()
    }
}

pub fn words(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)).collect()
}
