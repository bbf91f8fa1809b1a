//! Reading the kernel's text files through small buffers on the stack.

use crate::os::text::{Bytes, File};
use core::ffi::CStr;

/// The longest path and the longest line. Kubernetes's cgroups have paths of about 300 bytes.
const LONGEST: usize = 1024;

pub struct Path(pub Bytes<LONGEST>);

impl Path {
    #[inline]
    pub fn of(parts: &[&[u8]]) -> Option<Self> {
        let mut path = Bytes::new();
        parts.iter().try_for_each(|part| path.push(part)).ok()?;
        Some(Self(path))
    }

    pub fn len(&self) -> usize {
        self.0.as_slice().len()
    }

    /// Opens this path with `name` appended, for as long as `work` runs.
    fn with<T>(&mut self, name: &[u8], work: impl FnOnce(File) -> Option<T>) -> Option<T> {
        let file = self.open(name)?;
        let result = work(file);
        file.close();
        result
    }

    #[inline(never)]
    fn open(&mut self, name: &[u8]) -> Option<File> {
        let len = self.len();
        let whole = self.0.push(name).and_then(|()| self.0.push(b"\0")).ok();
        let path = whole.and_then(|()| CStr::from_bytes_until_nul(self.0.as_slice()).ok());
        let file = path.and_then(|path| File::open(path, libc::O_RDONLY).ok());
        self.0.truncate(len);
        file
    }

    pub fn has(&mut self, name: &[u8]) -> bool {
        self.with(name, |_| Some(())).is_some()
    }

    /// Parses a file that holds one short value.
    pub fn read<T>(&mut self, name: &[u8], parse: fn(&[u8]) -> Option<T>) -> Option<T> {
        self.with(name, |file| parse(file.read(&mut [0; 64]).ok()?.trim_ascii()))
    }

    /// Shows `is_last` each line until it returns true. Lines that are too long are left out.
    #[inline(never)]
    pub fn scan(&mut self, name: &[u8], is_last: &mut dyn FnMut(&[u8]) -> bool) {
        self.with(name, |file| -> Option<()> {
            let (mut buffer, mut len, mut too_long) = ([0; LONGEST], 0, false);
            loop {
                len += file.read(&mut buffer[len..]).ok().filter(|more| !more.is_empty())?.len();
                let mut start = 0;
                while let Some(line) = buffer[start..len].iter().position(|&byte| byte == b'\n') {
                    if !core::mem::take(&mut too_long) && is_last(&buffer[start..][..line]) {
                        return None;
                    }
                    start += line + 1;
                }
                buffer.copy_within(start..len, 0);
                too_long |= len - start == LONGEST;
                len = (len - start) % LONGEST;
            }
        });
    }
}
