//! The part of the protocol buffers wire format that a profile needs. The `hakmem` command builds
//! this file too.

use core::ops::Deref;

const VARINT: usize = 0;
const LENGTH_DELIMITED: usize = 2;

/// Bytes that can grow, if there is memory.
pub trait Buffer: Deref<Target = [u8]> {
    fn empty() -> Self;
    fn append(&mut self, bytes: &[u8]) -> Option<()>;
}

/// An encoded message. Each method appends a field, or gives `None` if there is no memory.
pub struct Message<B>(pub B);

impl<B: Buffer> Message<B> {
    pub fn new() -> Self {
        Self(B::empty())
    }

    /// A message of `(field, number)` pairs.
    pub fn of(numbers: &[(usize, usize)]) -> Option<Self> {
        let mut message = Self::new();
        numbers.iter().try_for_each(|&(field, value)| message.number(field, value))?;
        Some(message)
    }

    fn varint(&mut self, mut value: usize) -> Option<()> {
        while value >= 0x80 {
            self.0.append(&[value as u8 | 0x80])?;
            value >>= 7;
        }
        self.0.append(&[value as u8])
    }

    pub fn number(&mut self, field: usize, value: usize) -> Option<()> {
        self.varint(field << 3 | VARINT)?;
        self.varint(value)
    }

    /// A string, given in pieces.
    pub fn string(&mut self, field: usize, pieces: &[&[u8]]) -> Option<()> {
        self.varint(field << 3 | LENGTH_DELIMITED)?;
        self.varint(pieces.iter().map(|piece| piece.len()).sum())?;
        pieces.iter().try_for_each(|piece| self.0.append(piece))
    }

    pub fn nested(&mut self, field: usize, message: &Self) -> Option<()> {
        self.string(field, &[&message.0])
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Bytes, Message};

    #[test]
    fn fields_are_a_tag_and_a_varint_or_a_length() {
        let mut message = Message::<Bytes>::of(&[(1, 127), (16, 300)]).unwrap();
        message.string(2, &[b"a", b"bc"]).unwrap();
        message.nested(3, &Message::of(&[(1, 128)]).unwrap()).unwrap();
        assert_eq!(&*message.0, b"\x08\x7f\x80\x01\xac\x02\x12\x03abc\x1a\x03\x08\x80\x01");
    }
}
