//! Finds the variable that a misspelt name was meant to be.
//!
//! A name that is like none of ours gets no message: scripts have their own, such as `HAKMEM_HOME`.

use crate::os::text::say;

const PREFIX: &[u8] = b"HAKMEM_";
/// Longer than any of our names, by more than the slips allowed.
const LONGEST: usize = 47;

/// Whether an entry of the environment starts as our names do, however badly they are typed.
pub fn may_be_ours(entry: &[u8]) -> bool {
    matches!(entry, [b'H' | b'h', b'A' | b'a', ..])
}

/// Prints a line for each misspelt variable that is set. Spaces separate the names in `known`.
#[inline(never)]
pub fn check(environment: &mut dyn Iterator<Item = &[u8]>, known: &[u8]) {
    for entry in environment.filter(|entry| may_be_ours(entry)) {
        let mut parts = entry.splitn(2, |&byte| byte == b'=');
        if let (Some(typed), Some(value)) = (parts.next(), parts.next())
            && !value.trim_ascii().is_empty()
            && let Some(meant) = likely(typed, known.split(|&byte| byte == b' '))
        {
            let (typed, meant) = (typed.escape_ascii(), meant.escape_ascii());
            say(format_args!("{typed} is unknown and ignored; did you mean {meant}?"));
        }
    }
}

/// The name in `known` that `typed` is nearest to, unless it is one of them or near none.
fn likely<'a>(typed: &[u8], known: impl Iterator<Item = &'a [u8]> + Clone) -> Option<&'a [u8]> {
    (typed.len() <= LONGEST && known.clone().all(|name| name != typed)).then_some(())?;
    let near = known.filter(|name| name.starts_with(PREFIX)).filter_map(|name| {
        let slips = slips(typed, name);
        let allowed = if name.len() - PREFIX.len() > 5 { 2 } else { 1 };
        (slips <= allowed || has_only_words_of(typed, name)).then_some((slips, name))
    });
    near.min_by_key(|&(slips, _)| slips).map(|(_, name)| name)
}

/// As `HAKMEM_GUARD` has of `HAKMEM_TINY_GUARD`.
fn has_only_words_of(typed: &[u8], name: &[u8]) -> bool {
    let words = |text| <[u8]>::split(text, |&byte| byte == b'_').filter(|word| !word.is_empty());
    words(typed).count() > 1
        && words(typed).all(|word| words(name).any(|known| known.eq_ignore_ascii_case(word)))
}

/// How many letters must be added, dropped, replaced or swapped with a neighbour, whatever their case.
fn slips(typed: &[u8], name: &[u8]) -> u8 {
    let same = |i: usize, j: usize| typed[i - 1].eq_ignore_ascii_case(&name[j - 1]);
    // A row holds the slips between one prefix of `name` and each prefix of `typed`.
    let mut row: [u8; LONGEST + 1] = core::array::from_fn(|i| i as u8);
    let mut last = row;
    for j in 1..=name.len() {
        let before_last = core::mem::replace(&mut last, row);
        row[0] = j as u8;
        for i in 1..=typed.len() {
            row[i] = (last[i].min(row[i - 1]) + 1).min(last[i - 1] + u8::from(!same(i, j)));
            if i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j) {
                row[i] = row[i].min(before_last[i - 2] + 1);
            }
        }
    }
    row[typed.len()]
}
