//! Measures one row with `hakmem compare`.

use crate::arms;
use crate::results::Outcome;
use crate::rows::{PROGRAM_ENVIRONMENT, Row};
use anyhow::{Context, Result};
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub struct Racer {
    pub command: PathBuf,
    pub built: PathBuf,
    pub peers: PathBuf,
    pub arms: Vec<String>,
    pub runs: usize,
}

impl Racer {
    /// An arm that fails is part of the outcome. Only a missing report is an error.
    pub fn race(&self, row: Row) -> Result<Outcome> {
        let arms = row.arms(&self.arms);
        let report_path = self.built.join("report.json");
        // An earlier row's report must not stand in for this one's.
        fs::write(&report_path, "")?;

        let mut compare = Command::new(&self.command);
        compare.arg("compare").arg("--json").arg(&report_path);
        compare.args(["--runs", &self.runs.max(row.least_runs).to_string()]);
        for arm in &arms {
            compare.args(["--arm", &arms::specification(arm, &self.built, &self.peers)]);
        }
        if row.operations.is_some() {
            compare.arg("--throughput");
        }
        let status = compare
            .arg("--")
            .args(&row.command)
            .envs(PROGRAM_ENVIRONMENT)
            .stdout(Stdio::null())
            .status()
            .with_context(|| format!("cannot run {}", self.command.display()))?;

        let report = serde_json::from_slice(&fs::read(&report_path)?)
            .with_context(|| format!("hakmem compare left no report on {} ({status})", row.name))?;
        Ok(Outcome { row, arms, report })
    }
}
