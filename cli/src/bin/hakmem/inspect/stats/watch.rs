//! The live view: each reading with a plot of those before it.

use super::{reading::Reading, text};
use crate::inspect::bytes;
use std::collections::VecDeque;
use std::io::{IsTerminal, stdout};

const WIDTH: usize = 45;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const HOME_AND_CLEAR: &str = "\x1b[H\x1b[2J";

#[derive(Default)]
pub struct View {
    history: VecDeque<[u64; 6]>,
    last: Option<Reading>,
}

/// A bar for each value, from the lowest of them to the highest.
fn plot(values: &[u64]) -> String {
    let (low, high) =
        values.iter().fold((u64::MAX, 0), |(low, high), &it| (low.min(it), high.max(it)));
    let level = |value: u64| ((value - low) as f64 / (high - low).max(1) as f64 * 7.0).round();
    let bars: String = values.iter().map(|&value| BARS[level(value) as usize]).collect();
    format!("{bars:WIDTH$} {:>11}", bytes(high - low))
}

impl View {
    pub fn next(&mut self, reading: Reading) -> String {
        let figures = reading.heap.bytes.figures();
        if self.history.len() == WIDTH {
            self.history.pop_front();
        }
        self.history.push_back(figures.map(|(_, value, _)| value));
        let mut out = String::from(if stdout().is_terminal() { HOME_AND_CLEAR } else { "\n" });
        let title = format!("process {}", reading.pid);
        out += &format!("{title:21} {:WIDTH$} {:>11}\n", "a bar for each reading", "height");
        for (index, (name, value, _)) in figures.into_iter().enumerate().take(4) {
            let values: Vec<u64> = self.history.iter().map(|figures| figures[index]).collect();
            out += &format!("{name:8} {:>11}  {}\n", bytes(value), plot(&values));
        }
        out += &text::tables(&reading, self.last.as_ref());
        self.last = Some(reading);
        out
    }
}

#[cfg(test)]
mod tests {
    use super::plot;

    #[test]
    fn a_plot_spans_its_values() {
        assert!(plot(&[1000, 1700, 1300]).starts_with("▁█▄ "));
        assert!(plot(&[1000, 1700, 1300]).ends_with(" 700 B"));
        assert!(plot(&[5, 5]).starts_with("▁▁ "));
        assert!(plot(&[u64::MAX, 0]).starts_with("█▁ "));
    }
}
