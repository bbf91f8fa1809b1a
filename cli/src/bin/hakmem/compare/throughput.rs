//! The figure that a benchmark prints about itself.

use anyhow::{Context, Result};
use std::io::BufRead;

/// The `N` of the last `Throughput = N` in `output`.
pub fn read(output: impl BufRead) -> Result<f64> {
    let mut last = None;
    for line in output.split(b'\n') {
        last = figure(&String::from_utf8_lossy(&line?).to_lowercase()).map(String::from).or(last);
    }
    let word = last.context("it printed no `Throughput = N` line")?;
    let number = word.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.with_context(|| format!("its throughput '{word}' is not a plain positive number"))
}

fn figure(line: &str) -> Option<&str> {
    let mut after_name = line.split("throughput").skip(1);
    let value = after_name.find_map(|rest| rest.trim_start().strip_prefix('='))?;
    Some(value.split_whitespace().next()?.trim_end_matches([',', ';']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_figure_counts_however_it_is_spaced() {
        for output in [
            "Throughput = 1500 ops/s [iter=1 ws=2] time=0.001s\n",
            "throughput test\r\nTHROUGHPUT=1.5e3\r\ndone\r\n",
            "Throughput = 7\n[main] Throughput =    1500, fine",
        ] {
            assert_eq!(read(output.as_bytes()).unwrap(), 1500.0, "{output}");
        }
    }

    #[test]
    fn a_missing_or_ambiguous_figure_is_an_error() {
        for figure in ["", "0", "-1", "inf", "nan", "1,500", "1.5M"] {
            assert!(read(format!("Throughput = {figure}").as_bytes()).is_err(), "{figure}");
        }
    }
}
