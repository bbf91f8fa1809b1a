//! Which runs a row gets, how long they are, and in what order they come.

use crate::arms::{Arm, Role};
use crate::compare::{Runner, figure, figures, peak_mib};
use crate::results::{Entry, Memory, Outcome, Run};
use crate::rows::{ARM, Clock, Length, OPERATIONS, Row, Words};
use anyhow::Result;
use hakmem_cli::report::Sample;
use std::thread;

/// The trial of a row has this fraction of its least length.
const TRIAL_DIVISOR: f64 = 8.0;
/// Lengths aim this far above the time asked for, because runs vary.
const MARGIN: f64 = 1.15;
/// A rival runs again only if it is within this factor of the best rival.
const CONTENDER: f64 = 1.3;
/// An arm that is slower than the fastest by more than this gets fewer operations to match.
const MOST_SLOWDOWN: f64 = 4.5;
/// Its run must still last this many times the time asked for, or its start would weigh too much.
const LEAST_SHORTENED: f64 = 3.0;

pub struct Plan<'a> {
    pub runner: &'a dyn Runner,
    pub runs: usize,
    /// How long the fastest arm should take on a row that has a length.
    pub seconds: f64,
}

impl Plan<'_> {
    /// Races rows whose waits may overlap. An arm that fails is part of its row's outcome.
    pub fn race(&self, rows: &[Row], sitting: &str) -> Result<Vec<Outcome>> {
        let mut races: Vec<_> = rows.iter().map(|row| Race::new(self, row)).collect();
        races.iter_mut().try_for_each(Race::check)?;
        thread::scope(|scope| {
            let waits: Vec<_> = races
                .iter_mut()
                .flat_map(|race| race.lanes.iter_mut().filter(|lane| lane.row.waiting.is_some()))
                .map(|lane| scope.spawn(|| lane.wait()))
                .collect();
            waits.into_iter().try_for_each(|wait| wait.join().expect("a panic aborts"))
        })?;
        races.into_iter().map(|race| race.time(sitting)).collect()
    }
}

/// One arm on one row.
struct Lane<'a> {
    plan: &'a Plan<'a>,
    row: &'a Row,
    arm: &'a Arm,
    entry: Entry,
    /// The seconds of one operation, by the arm's latest uncounted run.
    pace: f64,
    /// Of a counted run; zero if the row has no length.
    operations: u64,
    /// What `operations` would be if this arm were not slow.
    full_operations: u64,
}

impl Lane<'_> {
    fn is_timed(&self) -> bool {
        self.entry.failure.is_none() && self.row.timed.is_some() && !self.arm.is_lean()
    }

    /// Makes a run and reads it. `None` if the arm fails, or has failed before.
    fn attempt<T>(
        &mut self,
        command: Option<&Words>,
        check: bool,
        read: impl FnOnce(&Sample) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(command) = command.filter(|_| self.entry.failure.is_none()) else {
            return Ok(None);
        };
        let operations = self.operations.to_string();
        let fill =
            |word: &String| word.replace(OPERATIONS, &operations).replace(ARM, &self.arm.name);
        let attempt =
            self.plan.runner.run(self.arm, &Vec::from_iter(command.iter().map(fill)), check)?;
        let reading = attempt.and_then(|sample| read(&sample));
        Ok(reading.map_err(|failure| self.entry.failure = Some(format!("{failure:#}"))).ok())
    }

    /// An uncounted run of about that many operations.
    fn find_pace(&mut self, length: Length, operations: f64, check: bool) -> Result<()> {
        self.operations = length.round(operations);
        let read = |sample: &Sample| Ok(1.0 / figure(sample, "Throughput")?);
        self.pace = self.attempt(self.row.timed.as_ref(), check, read)?.unwrap_or(f64::INFINITY);
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        self.entry.memory = self.attempt(self.row.waiting.as_ref(), false, |sample| {
            Ok(Memory {
                held_mib: figure(sample, "Quiet").or_else(|_| figure(sample, "Cost"))?,
                peak_mib: peak_mib(sample),
                timeline_mib: figures(sample, "Timeline"),
            })
        })?;
        Ok(())
    }

    fn count_run(&mut self) -> Result<()> {
        let (row, operations) = (self.row, self.operations);
        let is_checked = row.trial.is_some() || row.length.is_some() || !self.entry.runs.is_empty();
        let run =
            self.attempt(row.timed.as_ref(), !is_checked && self.needs_check(), |sample| {
                let ns = match row.clock {
                    Clock::Wall => 1e9 * sample.seconds / operations.max(1) as f64,
                    Clock::Throughput => 1e9 / figure(sample, "Throughput")?,
                    Clock::Cost => figure(sample, "Cost")?,
                };
                Ok(Run { ns, seconds: sample.seconds, operations, peak_mib: peak_mib(sample) })
            })?;
        let shortfall =
            run.as_ref().map_or(0.0, |run| LEAST_SHORTENED * self.plan.seconds / run.seconds);
        if let Some(length) =
            row.length.filter(|_| shortfall > 1.0 && operations < self.full_operations)
        {
            self.operations =
                length.round(MARGIN * shortfall * operations as f64).min(self.full_operations);
            return self.count_run();
        }
        self.entry.runs.extend(run);
        Ok(())
    }

    /// Not if an earlier arm has the same library. An extra arm is hakmem again, or the floor, which
    /// has only the two calls that Mixed makes.
    fn needs_check(&self) -> bool {
        let is_alike = |arm: &&Arm| arm.specification == self.arm.specification;
        let first = self.row.arms.iter().find(is_alike);
        self.arm.role != Role::Extra && first.is_some_and(|first| first.name == self.arm.name)
    }
}

struct Race<'a> {
    plan: &'a Plan<'a>,
    row: &'a Row,
    lanes: Vec<Lane<'a>>,
}

impl<'a> Race<'a> {
    fn new(plan: &'a Plan, row: &'a Row) -> Self {
        let lane = |arm: &'a Arm| {
            let entry = Entry::new(&arm.name, arm.role);
            Lane { plan, row, arm, entry, pace: f64::INFINITY, operations: 0, full_operations: 0 }
        };
        Self { plan, row, lanes: row.arms.iter().map(lane).collect() }
    }

    fn check(&mut self) -> Result<()> {
        for lane in self.lanes.iter_mut().filter(|lane| lane.needs_check()) {
            lane.attempt(self.row.trial.as_ref(), true, |_| Ok(()))?;
        }
        Ok(())
    }

    fn set_lengths(&mut self, length: Length) -> Result<()> {
        let (least, seconds) = (length.least as f64, self.plan.seconds);
        for lane in &mut self.lanes {
            lane.find_pace(length, least / TRIAL_DIVISOR, lane.needs_check())?;
        }
        // So short a run is much slowed by its page faults. The leaders go on until it is not.
        let mut ranked: Vec<_> = self.lanes.iter_mut().collect();
        for (leaders, long_enough) in [(2, seconds / 4.0), (1, seconds)] {
            ranked.sort_by(|a, b| a.pace.total_cmp(&b.pace));
            for lane in ranked.iter_mut().take(leaders) {
                while lane.pace * (lane.operations as f64) < long_enough {
                    lane.find_pace(length, MARGIN * MARGIN * long_enough / lane.pace, false)?;
                }
            }
        }
        let fastest = ranked.iter().map(|lane| lane.pace).fold(f64::INFINITY, f64::min);
        let operations = |pace: f64| length.round((MARGIN * seconds / pace).max(least));
        for lane in ranked {
            lane.full_operations = operations(fastest);
            lane.operations = operations(fastest.max(lane.pace / MOST_SLOWDOWN));
        }
        Ok(())
    }

    /// Whether another run of this arm could change what the row says.
    fn contends(&self, lane: &Lane) -> bool {
        let rivals = self.lanes.iter().filter(|lane| lane.arm.role == Role::Rival);
        let best = rivals.filter_map(|lane| lane.entry.ns()).fold(f64::INFINITY, f64::min);
        let is_close = lane.entry.ns().is_none_or(|ns| ns <= CONTENDER * best);
        let is_cheap = lane.entry.runs.iter().all(|run| run.seconds < self.plan.seconds / 10.0);
        is_close || is_cheap || lane.arm.role == Role::Candidate
    }

    fn time(mut self, sitting: &str) -> Result<Outcome> {
        if let Some(length) = self.row.length {
            self.set_lengths(length)?;
        }
        let count = self.lanes.len();
        for round in 0..self.plan.runs.max(self.row.least_runs) {
            // Each round starts one arm later than the last, so that no arm always goes first.
            for index in (0..count).map(|turn| (round + turn) % count) {
                if self.lanes[index].is_timed() && self.contends(&self.lanes[index]) {
                    self.lanes[index].count_run()?;
                }
            }
        }
        let entries = self.lanes.into_iter().map(|lane| lane.entry).collect();
        Ok(Outcome {
            name: self.row.name.clone(),
            group: self.row.group,
            sitting: sitting.into(),
            entries,
        })
    }
}
