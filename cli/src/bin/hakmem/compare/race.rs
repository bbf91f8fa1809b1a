//! The order of the runs.

use super::Options;
use super::arm::Arm;
use super::runner::Runner;
use super::signals::{Held, Signal};
use anyhow::Result;
use hakmem_cli::report::Sample;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// An arm's counted runs, or the failure that took it out of the race. The runs before a failure
/// are dropped: they would be the lucky ones.
pub type Outcome = Result<Vec<Sample>>;

pub struct Race {
    pub outcomes: Vec<Outcome>,
    /// For each arm, the allocation functions that the program took from another library.
    pub unserved: Vec<Vec<String>>,
    /// The signal that ended it early.
    pub interruption: Option<Signal>,
}

pub fn race(runner: &mut Runner, arms: &[Arm], options: &Options) -> Result<Race> {
    let signals = Held::new()?;
    let progress = progress_bar(options.runs * arms.len());
    let mut outcomes: Vec<Outcome> = arms.iter().map(|_| Ok(Vec::new())).collect();
    let mut unserved = vec![Vec::new(); arms.len()];
    for index in schedule(arms.len(), options.runs) {
        if let Ok(samples) = &mut outcomes[index] {
            progress.set_message(arms[index].name.clone());
            let check_load = samples.is_empty() && !options.skip_load_check;
            let mut take_turn = |arm| {
                if check_load {
                    unserved[index] = runner.check_load(arm, &signals)?;
                }
                // This run pays for whatever state of caches and free pages the last arm left.
                if !options.skip_warm_up {
                    runner.run(arm, &signals, false)?;
                }
                runner.run(arm, &signals, true)
            };
            let turn = take_turn(&arms[index]);
            // The signal may have reached the program too, so this turn says nothing of the arm.
            if let interruption @ Some(_) = signals.take() {
                return Ok(Race { outcomes, unserved, interruption });
            }
            match turn {
                Ok(sample) => samples.push(sample),
                Err(failure) => outcomes[index] = Err(failure),
            }
        }
        progress.inc(1);
    }
    Ok(Race { outcomes, unserved, interruption: signals.take() })
}

/// Each round starts one arm later than the last, so that no arm always goes first.
fn schedule(arms: usize, rounds: usize) -> impl Iterator<Item = usize> {
    (0..rounds).flat_map(move |round| (0..arms).map(move |turn| (round + turn) % arms))
}

/// Drawn only on a terminal, and only between turns: a ticking thread would disturb the runs.
fn progress_bar(turns: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left: {wide_msg}");
    ProgressBar::new(turns as u64)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}
