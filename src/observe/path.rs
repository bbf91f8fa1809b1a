//! Paths for system calls. They are kept in the pool, since a dump may run on a small stack.

use crate::meta::array::Array;
use core::ffi::CStr;
use core::fmt::{self, Write};

pub struct Path(Array<u8>);

impl Path {
    /// `start` followed by `end`, if there is memory.
    pub fn of(start: &[u8], end: impl fmt::Display) -> Option<Self> {
        let mut path = Self(Array::new());
        path.0.extend(start)?;
        write!(path.0, "{end}\0").ok().map(|()| path)
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

impl Write for Array<u8> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.extend(text.as_bytes()).ok_or(fmt::Error)
    }
}
