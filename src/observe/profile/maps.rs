//! The process's mappings, from /proc. The loader's own list would need its lock.

use crate::meta::array::Array;
use crate::os::text::File;
use core::ops::Range;

pub struct Mapping<'a> {
    pub addresses: Range<usize>,
    pub file_offset: usize,
    pub is_code: bool,
    /// Empty for anonymous memory.
    pub path: &'a [u8],
}

impl<'a> Mapping<'a> {
    /// Reads `START-END PERMISSIONS OFFSET DEVICE INODE PATH`. The path may hold spaces.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let hex = |text| usize::from_str_radix(str::from_utf8(text).ok()?, 16).ok();
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut ends = fields.next()?.split(|&byte| byte == b'-');
        Some(Self {
            addresses: hex(ends.next()?)?..hex(ends.next()?)?,
            is_code: fields.next()?.contains(&b'x'),
            file_offset: hex(fields.next()?)?,
            path: fields.nth(2).unwrap_or_default().trim_ascii_start(),
        })
    }

    pub fn file_name(&self) -> &'a [u8] {
        self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }
}

pub struct Maps(Array<u8>);

impl Maps {
    /// As many mappings as can be read: none without /proc.
    pub fn read() -> Self {
        let mut text = Array::new();
        // /proc/self shows nothing once the main thread has ended.
        if let Ok(file) = File::open(c"/proc/thread-self/maps", libc::O_RDONLY) {
            while let Ok(bytes @ [_, ..]) = file.read(&mut [0; 1024])
                && text.extend(bytes).is_some()
            {}
            file.close();
        }
        Self(text)
    }

    /// In order of address.
    pub fn iter(&self) -> impl Iterator<Item = Mapping<'_>> {
        self.0.split(|&byte| byte == b'\n').filter_map(Mapping::parse)
    }
}

#[cfg(test)]
mod tests {
    use super::Mapping;

    #[test]
    fn a_path_may_hold_spaces_or_be_absent() {
        let named = Mapping::parse(b"1000-a000 r-xp 00002000 fe:01 77      /my dir/a b").unwrap();
        assert_eq!((named.path, named.file_name()), (&b"/my dir/a b"[..], &b"a b"[..]));
        assert!(named.is_code && named.addresses == (0x1000..0xa000));
        assert_eq!(named.file_offset, 0x2000);
        let anonymous = Mapping::parse(b"1000-2000 rw-p 00000000 00:00 0 ").unwrap();
        assert!(!anonymous.is_code && anonymous.path.is_empty());
    }
}
