//! Looks a variable up, complains of a bad value, and shows the value in force.

use crate::os::text::say;
use core::fmt;

/// The spellings of a setting's values. The first one for each value is the one shown.
pub type Words<T> = &'static [(&'static str, T)];

pub const BOOLEAN: Words<bool> = &[
    ("1", true),
    ("0", false),
    ("on", true),
    ("off", false),
    ("true", true),
    ("false", false),
    ("yes", true),
    ("no", false),
];

#[inline(never)]
pub fn meaning<T: Copy>(words: Words<T>, text: &[u8]) -> Option<T> {
    let word = words.iter().find(|(word, _)| word.as_bytes().eq_ignore_ascii_case(text));
    word.map(|&(_, value)| value)
}

/// The meaning of one of `words`, or of a yes or no in `switch`.
pub fn chosen<T: Copy>(words: Words<T>, switch: &[(bool, T)], text: &[u8]) -> Option<T> {
    let switched = || switch.iter().find(|(on, _)| meaning(BOOLEAN, text) == Some(*on));
    meaning(words, text).or_else(|| switched().map(|&(_, value)| value))
}

pub fn listed<T>(words: Words<T>) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        out.write_str(words[0].0)?;
        words[1..].iter().try_for_each(|(word, _)| write!(out, ", {word}"))
    })
}

pub fn is_off(text: &[u8]) -> bool {
    meaning(BOOLEAN, text) == Some(false)
}

pub struct Reader<'a, 'b> {
    pub lookup: &'b dyn Fn(&str) -> Option<&'a [u8]>,
    pub verbose: bool,
}

impl Reader<'_, '_> {
    /// The variable's value, unless it is unset or cannot be read; the second gets a warning.
    #[inline(never)]
    pub fn parse<T>(
        &self,
        name: &str,
        accepted: &dyn fmt::Display,
        parse: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let text = (self.lookup)(name)?;
        let value = parse(text);
        if value.is_none() {
            let shown = text[..text.len().min(80)].escape_ascii();
            say(format_args!("{name}={shown} is not valid; accepted: {accepted}"));
        }
        value
    }

    #[inline(never)]
    pub fn show(&self, name: &str, value: &dyn fmt::Display) {
        if self.verbose {
            say(format_args!("{name}={value}"));
        }
    }

    /// One of `words`, or a yes or no if `switch` gives those a meaning.
    #[inline(never)]
    pub fn choice<T: Copy>(&self, name: &str, words: Words<T>, switch: &[(bool, T)]) -> Option<T> {
        self.parse(name, &listed(words), |text| chosen(words, switch, text))
    }

    #[inline(never)]
    pub fn show_word<T: PartialEq>(&self, name: &str, words: Words<T>, value: T) {
        if let Some((word, _)) = words.iter().find(|(_, meaning)| *meaning == value) {
            self.show(name, word);
        }
    }

    pub fn word<T: Copy + PartialEq>(
        &self,
        name: &str,
        words: Words<T>,
        switch: &[(bool, T)],
        default: T,
    ) -> T {
        let value = self.choice(name, words, switch).unwrap_or(default);
        self.show_word(name, words, value);
        value
    }

    pub fn switch(&self, name: &str, default: bool) -> bool {
        self.word(name, BOOLEAN, &[], default)
    }
}
