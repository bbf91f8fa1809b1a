//! The numbers and records of `.eh_frame`, read where they are loaded.

/// The bytes that are left. Each method takes from the front, or gives `None` at the end.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// An unsigned number of `N` bytes.
    pub fn fixed<const N: usize>(&mut self) -> Option<usize> {
        Some(self.0.split_off(..N)?.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    /// A LEB128 number, and how many bits it had.
    fn leb128(&mut self) -> Option<(usize, u32)> {
        let mut value = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    pub fn unsigned(&mut self) -> Option<usize> {
        Some(self.leb128()?.0)
    }

    pub fn signed(&mut self) -> Option<isize> {
        let (value, bits) = self.leb128()?;
        let spare = usize::BITS.saturating_sub(bits);
        Some((value << spare) as isize >> spare)
    }

    /// A number in the format that the low half of a `DW_EH_PE_*` encoding names.
    pub fn number(&mut self, encoding: u8) -> Option<usize> {
        match encoding & 0x0f {
            0x00 | 0x04 | 0x0c => self.fixed::<8>(),
            0x01 => self.unsigned(),
            0x02 => self.fixed::<2>(),
            0x03 => self.fixed::<4>(),
            0x09 => Some(self.signed()? as usize),
            0x0a => Some(self.fixed::<2>()? as i16 as usize),
            0x0b => Some(self.fixed::<4>()? as i32 as usize),
            _ => None,
        }
    }

    /// An address, absolute or relative to its own place.
    pub fn pointer(&mut self, encoding: u8) -> Option<usize> {
        match encoding & 0xf0 {
            0x00 => self.number(encoding),
            0x10 => Some(self.address().wrapping_add(self.number(encoding)?)),
            _ => None,
        }
    }

    /// The bytes before the next NUL.
    pub fn text(&mut self) -> Option<&'a [u8]> {
        let text = self.0.split_off(..self.0.iter().position(|&byte| byte == 0)?);
        self.byte().and(text)
    }

    /// Bytes that follow their LEB128 length.
    pub fn block(&mut self) -> Option<Self> {
        let len = self.unsigned()?;
        self.0.split_off(..len).map(Self)
    }

    /// Bytes that follow their 32-bit length.
    pub fn record(&mut self) -> Option<Self> {
        let len = self.fixed::<4>()?;
        self.0.split_off(..len).map(Self)
    }
}
