//! The lines of /proc/PID/maps. The `hakmem` command builds this file too.

use core::ops::Range;

pub struct Mapping<'a> {
    pub addresses: Range<usize>,
    pub file_offset: usize,
    /// Such as `r-xp`.
    pub permissions: &'a [u8],
    /// Empty for anonymous memory.
    pub path: &'a [u8],
}

impl<'a> Mapping<'a> {
    pub fn all(text: &'a [u8]) -> impl Iterator<Item = Self> + Clone {
        text.split(|&byte| byte == b'\n').filter_map(Self::parse)
    }

    /// Reads `START-END PERMISSIONS OFFSET DEVICE INODE PATH`. The path may hold spaces.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let hex = |text| usize::from_str_radix(str::from_utf8(text).ok()?, 16).ok();
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut ends = fields.next()?.split(|&byte| byte == b'-');
        Some(Self {
            addresses: hex(ends.next()?)?..hex(ends.next()?)?,
            permissions: fields.next()?,
            file_offset: hex(fields.next()?)?,
            path: fields.nth(2).unwrap_or_default().trim_ascii_start(),
        })
    }

    pub fn is_code(&self) -> bool {
        self.permissions.contains(&b'x')
    }

    pub fn is_file(&self) -> bool {
        self.path.starts_with(b"/")
    }

    /// Where in the file `address` is.
    pub fn offset_of(&self, address: usize) -> usize {
        address - self.addresses.start + self.file_offset
    }

    /// Those of the sorted `addresses` that are in the mapping.
    pub fn among<'b>(&self, addresses: &'b [usize]) -> &'b [usize] {
        let index = |end| addresses.partition_point(|&address| address < end);
        &addresses[index(self.addresses.start)..index(self.addresses.end)]
    }

    pub fn file_name(&self) -> &'a [u8] {
        let name = self.path.rsplit(|&byte| byte == b'/').next();
        name.filter(|name| !name.is_empty()).unwrap_or(b"anonymous")
    }
}

#[cfg(test)]
mod tests {
    use super::Mapping;

    #[test]
    fn a_path_may_hold_spaces_or_be_absent() {
        let named = Mapping::parse(b"1000-a000 r-xp 00002000 fe:01 77      /my dir/a b").unwrap();
        assert_eq!((named.path, named.file_name()), (&b"/my dir/a b"[..], &b"a b"[..]));
        assert!(named.is_code() && named.addresses == (0x1000..0xa000));
        assert_eq!(named.file_offset, 0x2000);
        let anonymous = Mapping::parse(b"1000-2000 rw-p 00000000 00:00 0 ").unwrap();
        assert!(!anonymous.is_code() && anonymous.path.is_empty());
    }
}
