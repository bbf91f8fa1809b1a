//! The order of the runs.

use super::Options;
use super::arm::Arm;
use super::runner::Runner;
use anyhow::{Result, ensure};
use hakmem_cli::report::Sample;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// An arm's counted runs, or the failure that took it out of the race. The runs before a failure
/// are dropped: they would be the lucky ones.
pub type Outcome = Result<Vec<Sample>>;

pub fn race(runner: &Runner, arms: &[Arm], options: &Options) -> Result<Vec<Outcome>> {
    // Ctrl-C ends the program under test. This process goes on to remove its temporary files.
    let interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(libc::SIGINT, interrupted.clone())?;
    let progress = progress_bar(options.runs * arms.len());
    let mut outcomes: Vec<Outcome> = arms.iter().map(|_| Ok(Vec::new())).collect();
    for index in schedule(arms.len(), options.runs) {
        if let Ok(samples) = &mut outcomes[index] {
            progress.set_message(arms[index].name.clone());
            let check_load = samples.is_empty() && !options.skip_load_check;
            match take_turn(runner, &arms[index], check_load) {
                Ok(sample) => samples.push(sample),
                Err(failure) => outcomes[index] = Err(failure),
            }
        }
        ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
        progress.inc(1);
    }
    Ok(outcomes)
}

/// Each round starts one arm later than the last, so that no arm always goes first.
fn schedule(arms: usize, rounds: usize) -> impl Iterator<Item = usize> {
    (0..rounds).flat_map(move |round| (0..arms).map(move |turn| (round + turn) % arms))
}

fn take_turn(runner: &Runner, arm: &Arm, check_load: bool) -> Result<Sample> {
    if check_load {
        runner.check_load(arm)?;
    }
    // The uncounted run pays for whatever state of caches and free pages the last arm left.
    runner.run(arm)?;
    runner.run(arm)
}

/// Drawn only on a terminal, and only between turns: a ticking thread would disturb the runs.
fn progress_bar(turns: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left: {wide_msg}");
    ProgressBar::new(turns as u64)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}
