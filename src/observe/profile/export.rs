//! The profile as the bytes of a file, with its functions named.

use super::pprof::{self, Line};
use super::{Bytes, protobuf::Buffer, table::Table};
use crate::observe::stack::{Maps, Symbols};
use core::ffi::c_int;

impl Buffer for Bytes {
    fn empty() -> Self {
        Self::new()
    }

    fn append(&mut self, bytes: &[u8]) -> Option<()> {
        self.extend(bytes)
    }
}

/// The error is an errno value.
#[cold]
pub fn export() -> Result<Bytes, c_int> {
    let mut words = super::PROFILE.lock().words()?;
    encode(&mut words).and_then(|message| gzip(&message)).ok_or(libc::ENOMEM)
}

fn encode(words: &mut [usize]) -> Option<Bytes> {
    pprof::encode(Table::parse(words)?, Maps::read().iter(), |encoder, mapping, addresses| {
        let symbols = Symbols::of(mapping);
        let names = symbols.names(mapping, addresses)?;
        let lines = names.iter().map(|&function| [Line { function, ..Line::default() }]);
        encoder.code(mapping, symbols.build_id(), addresses.iter().copied().zip(lines))
    })
}

/// The wrapping that the format requires (RFC 1952), around blocks that are not compressed.
fn gzip(data: &[u8]) -> Option<Bytes> {
    let mut out = Bytes::new();
    out.extend(b"\x1f\x8b\x08\0\0\0\0\0\0\x03")?;
    for block in data.chunks(u16::MAX.into()).chain([&[][..]]) {
        let (is_last, len) = (u8::from(block.is_empty()), block.len() as u16);
        let pieces = [&[is_last][..], &len.to_le_bytes(), &(!len).to_le_bytes(), block];
        pieces.into_iter().try_for_each(|piece| out.extend(piece))?;
    }
    let shift = |crc: u32, _| crc >> 1 ^ ((crc & 1) * 0xedb8_8320);
    let crc = !data.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift));
    out.extend([crc, data.len() as u32].map(u32::to_le_bytes).as_flattened()).map(|()| out)
}
