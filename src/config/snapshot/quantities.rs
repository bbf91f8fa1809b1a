//! Sizes and times as people type them, such as `1.5GiB` and `500 ms`.

use crate::os::text::number;

pub const DAY_MS: usize = 24 * 3_600_000;

/// Splits off the unit.
fn split(text: &[u8]) -> (&[u8], &[u8]) {
    let len = text.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.')).count();
    (&text[..len], text[len..].trim_ascii_start())
}

/// `decimal * times / over`, rounded down, but to zero only if it is zero.
#[inline(never)]
fn scale(decimal: &[u8], times: usize, over: u128) -> Option<usize> {
    let mut parts = decimal.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().unwrap_or(&[]));
    let digits = |text: &[u8]| if text.is_empty() { Some(0) } else { number::<usize>(text) };
    decimal.iter().any(u8::is_ascii_digit).then_some(())?;
    let one = 10usize.checked_pow(fraction.len().try_into().ok()?)? as u128;
    let exact = digits(whole)? as u128 * one + digits(fraction)? as u128;
    let scaled = exact.checked_mul(times as u128)? / (one * over);
    scaled.max(exact.min(1)).try_into().ok()
}

fn is_one_of(unit: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(unit))
}

/// `K`, `KB`, `Ki` and `KiB` all mean 1024 bytes, as they do to Docker.
pub fn bytes(text: &[u8]) -> Option<usize> {
    let (decimal, unit) = split(text);
    if is_one_of(unit, &["", "B"]) {
        return number(decimal);
    }
    let power = b"KMGT".iter().position(|prefix| prefix.eq_ignore_ascii_case(&unit[0]))?;
    is_one_of(&unit[1..], &["", "B", "i", "iB"]).then_some(())?;
    scale(decimal, 1024 << (10 * power), 1)
}

/// Up to 100% of `whole`.
pub fn share(text: &[u8], whole: impl FnOnce() -> Option<usize>) -> Option<usize> {
    let (decimal, b"%") = split(text) else { return None };
    let whole = whole()?;
    scale(decimal, whole, 100).filter(|&share| share <= whole)
}

/// The unit is needed, because allocators disagree on what a bare number counts.
pub fn milliseconds(text: &[u8]) -> Option<usize> {
    const UNITS: [(&[&str], usize); 5] = [
        (&["ms", "msec"], 1),
        (&["s", "sec", "second", "seconds"], 1000),
        (&["m", "min", "minute", "minutes"], 60_000),
        (&["h", "hour", "hours"], 3_600_000),
        (&["d", "day"], DAY_MS),
    ];
    let (decimal, unit) = split(text);
    scale(decimal, UNITS.iter().find(|(names, _)| is_one_of(unit, names))?.1, 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_fractions_and_any_spelling_of_a_unit() {
        for (text, expected) in [
            ("4096", 4096),
            ("7 b", 7),
            ("512M", 512 << 20),
            ("512 mb", 512 << 20),
            ("512Mi", 512 << 20),
            ("1.5GiB", 3 << 29),
            (".5k", 512),
            ("2.T", 2 << 40),
            ("0.0001K", 1),
        ] {
            assert_eq!(bytes(text.as_bytes()), Some(expected), "{text}");
        }
        let too_big = ["16777216T", "99999999999999999999", "18446744073709551615.5T"];
        let wrong = ["", "M", ".M", "1.5", "-1M", "1,5G", "1.2.3G", "1e3", "1 2M", "1MM", "1X"];
        for text in wrong.iter().chain(&too_big) {
            assert_eq!(bytes(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_share_is_at_most_the_whole() {
        let of_1000 = |text: &str| share(text.as_bytes(), || Some(1000));
        assert_eq!(["80%", "12.5 %", "100%"].map(of_1000), [800, 125, 1000].map(Some));
        assert_eq!(["101%", "%", "80", "80%%"].map(of_1000), [None; 4]);
    }

    #[test]
    fn times_need_a_unit() {
        let read = |text: &str| milliseconds(text.as_bytes());
        let times = ["2s", "500 ms", "1.5S", "5m", "24h", "0.1ms", "0.0s"];
        assert_eq!(times.map(read), [2000, 500, 1500, 300_000, DAY_MS, 1, 0].map(Some));
        assert_eq!(["2", "s", "-2s", "1m30s", "2us"].map(read), [None; 5]);
    }
}
