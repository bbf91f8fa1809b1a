//! Reads Mixed's output on standard input, and prints each run and then their statistics.

use anyhow::{Context, Result};
use hakmem_cli::stats::Summary;

fn throughput(line: &str) -> Option<f64> {
    let figure = line.strip_prefix("Throughput = ")?.split(' ').next()?;
    figure.parse().ok()
}

fn main() -> Result<()> {
    let mut figures = Vec::new();
    for line in std::io::stdin().lines() {
        let line = line?;
        figures.push(throughput(&line).with_context(|| format!("no throughput in {line:?}"))?);
        println!("run {}: {line}", figures.len());
    }
    // One run has no spread, and is its own mean and median.
    if let Some(summary) = Summary::of(&figures)
        && let Some(spread) = summary.spread_percent()
    {
        println!("mean   = {:.0} ops/s", summary.mean);
        println!("median = {:.0} ops/s", summary.median);
        println!(
            "spread = {spread:.2}% (standard deviation), from {:.0} to {:.0} ops/s",
            summary.min, summary.max
        );
    }
    Ok(())
}
