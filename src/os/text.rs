//! Text output that never allocates and never touches stdio.

use super::syscall::syscall;
use core::ffi::{CStr, c_int};
use core::fmt::{self, Write};

/// Up to `N` bytes, in place.
#[derive(Clone, Copy)]
pub struct Bytes<const N: usize> {
    len: usize,
    bytes: [u8; N],
}

impl<const N: usize> Bytes<N> {
    pub const fn new() -> Self {
        Self { len: 0, bytes: [0; N] }
    }

    /// Appends all of `more`, or nothing.
    pub fn push(&mut self, more: &[u8]) -> fmt::Result {
        let room = self.bytes.get_mut(self.len..self.len + more.len()).ok_or(fmt::Error)?;
        room.copy_from_slice(more);
        self.len += more.len();
        Ok(())
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn as_slice(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl<const N: usize> Write for Bytes<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes())
    }
}

pub fn number<T: core::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// A file descriptor. Errors are errno values.
#[derive(Clone, Copy)]
pub struct File(pub(super) usize);

impl File {
    pub const STDERR: Self = Self(2);

    pub fn open(path: &CStr, flags: c_int) -> Result<Self, c_int> {
        let flags = (flags | libc::O_CLOEXEC) as usize;
        let here = libc::AT_FDCWD as usize;
        // SAFETY: the path ends in a NUL.
        unsafe { syscall(libc::SYS_openat, [here, path.as_ptr() as usize, flags, 0o666]) }.map(Self)
    }

    pub fn close(self) {
        // SAFETY: touches no memory.
        let _ = unsafe { syscall(libc::SYS_close, [self.0]) };
    }

    /// A second descriptor for this file, above the numbers that programs and shells pick.
    pub fn duplicate(self) -> Result<Self, c_int> {
        // SAFETY: touches no memory.
        unsafe { syscall(libc::SYS_fcntl, [self.0, libc::F_DUPFD_CLOEXEC as usize, 200]) }.map(Self)
    }

    /// The device and inode that the descriptor refers to.
    pub fn identity(self) -> Result<(u64, u64), c_int> {
        self.status().map(|status| (status.st_dev, status.st_ino))
    }

    pub fn is_pipe_or_socket(self) -> bool {
        let kind = self.status().map(|status| status.st_mode & libc::S_IFMT);
        matches!(kind, Ok(libc::S_IFIFO | libc::S_IFSOCK))
    }

    pub(super) fn status(self) -> Result<libc::stat, c_int> {
        // SAFETY: zero is a valid `stat`, and on both targets libc's layout is the kernel's.
        unsafe {
            let mut status: libc::stat = core::mem::zeroed();
            syscall(libc::SYS_fstat, [self.0, &raw mut status as usize])?;
            Ok(status)
        }
    }

    pub fn read(self, buffer: &mut [u8]) -> Result<&[u8], c_int> {
        // SAFETY: the kernel writes at most the buffer's length.
        let len = unsafe {
            syscall(libc::SYS_read, [self.0, buffer.as_mut_ptr() as usize, buffer.len()])
        };
        Ok(&buffer[..len?])
    }

    pub fn write_all(self, mut bytes: &[u8]) -> Result<(), c_int> {
        while !bytes.is_empty() {
            // SAFETY: the kernel reads at most the slice's length.
            match unsafe {
                syscall(libc::SYS_write, [self.0, bytes.as_ptr() as usize, bytes.len()])
            } {
                Ok(written) => bytes = &bytes[written..],
                Err(libc::EINTR) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Formats `text` through a buffer, so that a short line is one `write`.
    pub fn print(self, text: fmt::Arguments) -> Result<(), c_int> {
        let mut out = Buffered { file: self, buffer: Bytes::new(), result: Ok(()) };
        let _ = out.write_fmt(text);
        out.result.and_then(|()| self.write_all(out.buffer.as_slice()))
    }
}

struct Buffered {
    file: File,
    buffer: Bytes<1024>,
    result: Result<(), c_int>,
}

impl Write for Buffered {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if self.buffer.push(&[byte]).is_err() {
                self.result = self.file.write_all(self.buffer.as_slice());
                self.result.map_err(|_| fmt::Error)?;
                self.buffer.len = 0;
                self.buffer.push(&[byte])?;
            }
        }
        Ok(())
    }
}

/// Prints one `hakmem: ` line on stderr.
#[cold]
pub fn say(message: fmt::Arguments) {
    let _ = File::STDERR.print(format_args!("hakmem: {message}\n"));
}
