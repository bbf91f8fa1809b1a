//! The figure that a benchmark prints about itself.

use super::number;
use anyhow::{Context, Result, ensure};
use regex_lite::{Regex, RegexBuilder};
use std::io::BufRead;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// Wider than any real figure, and far from where the statistics would overflow.
const RANGE: RangeInclusive<f64> = 1e-18..=1e18;

/// How much of the line a complaint shows.
const QUOTED_CHARACTERS: usize = 40;

static COLOUR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-?]*[@-~]").expect("the pattern is valid"));

#[derive(Default)]
pub struct Reader {
    /// The first that a run gave. Figures in different units cannot be compared.
    unit: Option<String>,
    /// What to look for in place of `Throughput = N`. Its first group is the figure.
    pattern: Option<Regex>,
}

/// For `--figure`.
pub fn pattern(text: &str) -> Result<Regex> {
    let pattern = RegexBuilder::new(text).case_insensitive(true).build()?;
    ensure!(pattern.captures_len() > 1, "put the figure in a group, as in 'Requests/sec: *(.*)'");
    Ok(pattern)
}

impl Reader {
    pub fn new(pattern: Option<Regex>) -> Self {
        Self { unit: None, pattern }
    }

    fn find(&self, line: &str) -> Option<String> {
        let Some(pattern) = &self.pattern else { return after_equals(line) };
        let shown = COLOUR.replace_all(line, "");
        let found = shown.split('\r').flat_map(|part| pattern.captures_iter(part)).last()?;
        Some(found.get(1)?.as_str().trim().into())
    }

    /// The `N` of the last `Throughput = N` in `output`.
    pub fn read(&mut self, output: impl BufRead) -> Result<f64> {
        let mut last = None;
        for line in output.split(b'\n') {
            last = self.find(&String::from_utf8_lossy(&line?)).or(last);
        }
        let text = last.with_context(|| match &self.pattern {
            Some(pattern) => format!("it printed no line that matches `{pattern}`"),
            None => "it printed no `Throughput = N` line".into(),
        })?;
        let subject = format!("its throughput '{text:.QUOTED_CHARACTERS$}'");
        let (figure, rest) = number::leading(&text).with_context(|| {
            format!("{subject} is not clearly one positive number; print it as 1500 or 1.5")
        })?;
        let (least, most) = RANGE.into_inner();
        ensure!(RANGE.contains(&figure), "{subject} is not between {least:e} and {most:e}");
        if let Some(unit) = unit(rest) {
            let first = self.unit.get_or_insert_with(|| unit.into());
            ensure!(first == unit, "its throughput is in {unit}, and an earlier run's in {first}");
        }
        Ok(figure)
    }
}

/// What follows the last `Throughput =` in `line`, as a terminal would show it.
fn after_equals(line: &str) -> Option<String> {
    let starts = line.to_ascii_lowercase();
    starts.rmatch_indices("throughput").find_map(|(start, name)| {
        let shown = COLOUR.replace_all(line[start + name.len()..].split('\r').next()?, "");
        Some(shown.trim_start().strip_prefix('=')?.trim().into())
    })
}

/// The word after the figure, if it is a rate or has a prefix: `ops/s`, `kB`, `Mops`.
fn unit(text: &str) -> Option<&str> {
    let word = text.trim_start().split(|it: char| !it.is_alphabetic() && it != '/').next()?;
    (word.contains('/') || word.starts_with(['k', 'K', 'M', 'G', 'T'])).then_some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_figure_counts_however_it_is_shown() {
        for output in [
            "Throughput = 1500 ops/s [iter=1 ws=2] time=0.001s\n",
            "throughput test\r\nTHROUGHPUT=1.5e3\r\ndone\r\n",
            "Throughput = 7\n[main] Throughput =    1500, fine",
            "Throughput = 5\rThroughput = 1500\r100%",
            "Throughput = 5; Throughput = 1500; throughput is good",
            "\x1b[1mThroughput\x1b[0m = \x1b[32m1\x1b[0m500\x1b[K",
        ] {
            assert_eq!(Reader::default().read(output.as_bytes()).unwrap(), 1500.0, "{output}");
        }
    }

    #[test]
    fn a_bad_last_figure_is_an_error() {
        for figure in ["", "0", "1,500", "1e308", "1e-308", "1e999", "1e17 M"] {
            let output = format!("Throughput = 5\nThroughput = {figure}");
            assert!(Reader::default().read(output.as_bytes()).is_err(), "{figure}");
        }
    }
}
