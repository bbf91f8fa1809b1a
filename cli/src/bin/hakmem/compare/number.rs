//! A number as programs print it for people, in any locale that uses the digits 0 to 9.

use regex_lite::Regex;
use std::sync::LazyLock;

/// Besides a point and a comma: spaces of four widths, two apostrophes and an underscore.
const GROUP_MARKS: &str = " \u{a0}\u{2009}\u{202f}'\u{2019}_";

const MULTIPLIERS: [(&[&str], f64); 8] = [
    (&["k", "K", "thousand"], 1e3),
    (&["M", "million"], 1e6),
    (&["G", "billion"], 1e9),
    (&["T", "trillion"], 1e12),
    (&["Ki"], (1u64 << 10) as f64),
    (&["Mi"], (1u64 << 20) as f64),
    (&["Gi"], (1u64 << 30) as f64),
    (&["Ti"], (1u64 << 40) as f64),
];

/// The number that starts `text`, and the text after it. `None` unless it has just one reading.
pub fn leading(text: &str) -> Option<(f64, &str)> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let digits = format!(r"(\.?\d+(?:[.,{GROUP_MARKS}]\d+)*)");
        Regex::new(&format!(r"^\+?{digits}\.?([eE][+-]?\d+)?")).expect("the pattern is valid")
    });
    // Such as `0x10`, `1/2`, `1k5` and `2 x 10^6`.
    static GOES_ON: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([^\s,;(\[]{1,2}\d|\s*([x×*·^/]|[eE][+-]?)\s*\d)").expect("it is valid")
    });
    let found = NUMBER.captures(text)?;
    let exponent = found.get(2).map_or("", |exponent| exponent.as_str());
    let (plain, rest) = match plain(&found[1]) {
        Some(plain) => (plain + exponent, &text[found[0].len()..]),
        // Too long to be a first group, so what follows the space is another column.
        None => (plain(found[1].split_once(' ').filter(|(first, _)| first.len() > 3)?.0)?, ""),
    };
    let (multiplier, rest) = multiplier(rest).filter(|_| !GOES_ON.is_match(rest))?;
    Some((plain.parse::<f64>().ok()? * multiplier, rest))
}

/// `digits` without groups, and with a point before the fraction. One point alone is that point.
fn plain(digits: &str) -> Option<String> {
    let with_mark = |mark| {
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
        let whole = ungrouped(whole).filter(|_| fraction.bytes().all(|it| it.is_ascii_digit()))?;
        Some(format!("{whole}.{fraction}0"))
    };
    match (with_mark('.'), with_mark(',')) {
        (Some(one), Some(other)) if one != other && digits.contains(',') => None,
        (one, other) => one.or(other),
    }
}

/// Groups are of three digits, or in India of two but for the last, with one mark between them.
fn ungrouped(whole: &str) -> Option<String> {
    let Some(mark) = whole.chars().find(|it| !it.is_ascii_digit()) else {
        return Some(whole.into());
    };
    let groups: Vec<_> = whole.split(mark).collect();
    let [first, middle @ .., last] = &groups[..] else { return None };
    let are_of = |size| (1..=size).contains(&first.len()) && middle.iter().all(|g| g.len() == size);
    let is_grouped = !first.starts_with('0') && last.len() == 3 && (are_of(3) || are_of(2));
    Some(groups.concat()).filter(|all| is_grouped && all.bytes().all(|it| it.is_ascii_digit()))
}

/// Takes a multiplier that is a word of its own. In `MB/s` it is part of the unit.
fn multiplier(text: &str) -> Option<(f64, &str)> {
    let spaced = text.trim_start();
    let (word, rest) =
        spaced.split_at(spaced.find(|it: char| !it.is_alphabetic()).unwrap_or(spaced.len()));
    let word = if word.len() > 2 { word.to_lowercase() } else { word.into() };
    match MULTIPLIERS.iter().find(|(names, _)| names.contains(&word.as_str())) {
        Some(&(_, factor)) => Some((factor, rest)),
        // Milli or million?
        None => (word != "m" || rest.starts_with('/')).then_some((1.0, text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_has_the_same_value() {
        let spellings = "1500000|+1500000.|1500000.00|1500000,00|1.5e6|1,5E+06|.15e7|1 500 000|\
            1\u{a0}500\u{a0}000|1\u{202f}500\u{202f}000,0|1,500,000|1,500,000.0|1.500.000|\
            1.500.000,000|1'500'000|1\u{2019}500\u{2019}000|1_500_000|15,00,000|1.5M|1,5 M|\
            1500k|1 500 K|1.5 Million|0,0015G|1500000 4 threads|1500000.0 128|1.500e6";
        for spelling in spellings.split('|') {
            for tail in ["", " ops/s", ", fine", "; 3", ". Done", "\t250", "  250", " (4 threads)"]
            {
                let text = format!("{spelling}{tail}");
                assert_eq!(leading(&text).map(|(value, _)| value), Some(1.5e6), "{text}");
            }
        }
        assert_eq!(leading("2Ki/s"), Some((2048.0, "/s")));
        assert_eq!(leading("1.5MB/s"), Some((1.5, "MB/s")));
    }

    #[test]
    fn a_number_with_two_readings_or_none_is_refused() {
        let texts = "|-1|inf|nan|1,500|1 50|1 5000|1,50,0|1.2.3|1,500 000|1500,4,2|0x10|1/2|1k5|\
            1:30|100-200|1.5 x 10^6|1.5×10⁶|2^20|1.5 e6|1.5m";
        for text in texts.split('|') {
            assert_eq!(leading(text), None, "{text}");
        }
    }

    #[test]
    fn any_number_survives_any_locale() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let groups: Vec<_> =
                (0..random.usize(..4)).map(|_| format!("{:03}", random.u32(..1000))).collect();
            let groups = [vec![random.u32(1..1000).to_string()], groups].concat();
            let cents = random.u32(10..100);
            let value: f64 = format!("{}.{cents}", groups.concat()).parse().unwrap();
            for (group, point) in [("", '.'), (",", '.'), (".", ','), (" ", ','), ("'", '.')] {
                let text = format!("{}{point}{cents}", groups.join(group));
                assert_eq!(leading(&text), Some((value, "")), "{text}");
            }
        }
    }
}
