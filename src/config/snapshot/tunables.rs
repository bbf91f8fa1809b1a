//! The settings of glibc's malloc that hakmem honours, read by glibc's rules.

use super::reader::Reader;

impl Reader<'_, '_> {
    /// The tunable `name` in `GLIBC_TUNABLES`, or else the variable `alias`. Like glibc, this
    /// passes over a value that it cannot read or that is above `max` without a word.
    #[inline(never)]
    pub fn tunable(&self, name: &str, alias: &str, max: usize) -> Option<usize> {
        let valid = |text| c_number(text).filter(|&value| value <= max);
        let list = (self.lookup)("GLIBC_TUNABLES").unwrap_or(&[]);
        let listed = list
            .rsplit(|&byte| byte == b':')
            .find_map(|entry| valid(entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?));
        let value = listed.or_else(|| valid((self.lookup)(alias)?))?;
        self.show(alias, &value.cast_signed());
        Some(value)
    }
}

/// As `strtoul` with base 0: `0x` is hexadecimal, `0` octal, and a minus sign wraps.
fn c_number(text: &[u8]) -> Option<usize> {
    let (radix, digits) = match text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text)
    {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        digits @ [b'0', ..] => (8, digits),
        [] => return None,
        digits => (10, digits),
    };
    let value = digits.iter().try_fold(0usize, |value, &digit| {
        let digit = char::from(digit).to_digit(radix)? as usize;
        Some(value.saturating_mul(radix as usize).saturating_add(digit))
    })?;
    Some(if text[0] == b'-' && value != usize::MAX { value.wrapping_neg() } else { value })
}
