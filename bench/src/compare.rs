//! One run of one arm, made by `hakmem compare`.

use crate::arms::Arm;
use anyhow::{Context, Result, anyhow, ensure};
use hakmem_cli::report::{Report, Sample};
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Python would otherwise keep small objects from `malloc`; the seeds make hash order repeatable.
const ENVIRONMENT: [(&str, &str); 5] = [
    ("PATH", "/usr/bin:/bin"),
    ("LC_ALL", "C"),
    ("PYTHONMALLOC", "malloc"),
    ("PYTHONHASHSEED", "1"),
    ("PERL_HASH_SEED", "1"),
];

/// A run, or why its arm failed. The error around this one ends the suite.
pub type Attempt = Result<Sample>;

pub trait Runner: Sync {
    /// With `check`, an uncounted run first confirms that the arm serves every call.
    fn run(&self, arm: &Arm, command: &[String], check: bool) -> Result<Attempt>;
}

pub struct Compare {
    pub hakmem: PathBuf,
    /// The lock by which runs that overlap take turns at being busy.
    pub turns: PathBuf,
}

impl Runner for Compare {
    fn run(&self, arm: &Arm, command: &[String], check: bool) -> Result<Attempt> {
        let output = Command::new(&self.hakmem)
            .args(["compare", "--runs", "1", "--skip-warm-up", "--keep-output", "--json"])
            .args((!check).then_some("--skip-load-check"))
            .args(["--arm", &arm.specification, "--"])
            .args(command)
            // A rival's own variables would change it unseen.
            .env_clear()
            .envs(std::env::var_os("HOME").map(|home| ("HOME", home)))
            .envs(ENVIRONMENT)
            .envs(arm.setting)
            .env("BENCH_TURNS", &self.turns)
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run {}", self.hakmem.display()))?;
        // It reports before it ends by a signal, so a report is no proof of a whole run.
        ensure!(output.status.code().is_some(), "hakmem compare ended by {}", output.status);
        let report = serde_json::from_slice(&output.stdout)
            .map_err(|_| anyhow!("{}", String::from_utf8_lossy(&output.stderr).trim()));
        Ok(report.and_then(only_sample))
    }
}

fn only_sample(mut report: Report) -> Attempt {
    let arm = report.arms.remove(0);
    ensure!(arm.unserved.is_empty(), "its library lacks {}", arm.unserved.join(", "));
    let mut measured = arm.measured.with_context(|| arm.failure.unwrap_or_default())?;
    Ok(measured.samples.remove(0))
}

/// The numbers at the start of the run's line `NAME = ...`.
pub fn figures(sample: &Sample, name: &str) -> Vec<f64> {
    let mut lines = sample.output.iter().flat_map(|output| output.lines());
    let line = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(" = "));
    line.unwrap_or_default().split(' ').map_while(|word| word.parse().ok()).collect()
}

pub fn figure(sample: &Sample, name: &str) -> Result<f64> {
    figures(sample, name).pop().with_context(|| format!("it printed no `{name} = N` line"))
}

/// The figure that the program printed about its server, or else the program's own.
pub fn peak_mib(sample: &Sample) -> f64 {
    figure(sample, "Peak").unwrap_or(sample.peak_rss_kib as f64 / 1024.0)
}
