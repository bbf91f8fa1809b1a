//! From the outcome of a race to its report.

use super::arm::{self, Arm};
use super::race::{Outcome, Race};
use super::{Options, counters, render};
use hakmem_cli::report::{ArmReport, Measured, Report};
use hakmem_cli::stats::{Difference, Verdict};
use std::collections::BTreeMap;

pub fn report(options: &Options, arms: &[Arm], race: Race) -> Report {
    let notes = [interruption_notes(options, arms, &race), method_notes(options)].concat();
    let findings = arms.iter().zip(race.outcomes.into_iter().zip(race.unserved));
    let mut report = Report {
        version: env!("CARGO_PKG_VERSION").into(),
        command: options.command.iter().map(|word| word.display().to_string()).collect(),
        load: options.server.load.clone(),
        metric: options.metric(),
        runs: options.runs,
        arms: findings.map(|(arm, found)| arm_report(arm, found, options.runs)).collect(),
        notes,
    };
    if options.runs > 1 {
        judge(&mut report, arms);
    }
    report.notes.extend(report.arms.iter().filter_map(unserved_note));
    if options.counters {
        report.notes.extend(missing_counter_notes(&report.arms));
    }
    report
}

fn arm_report(arm: &Arm, (outcome, unserved): (Outcome, Vec<String>), runs: usize) -> ArmReport {
    ArmReport {
        name: arm.name.clone(),
        library: arm.library.clone(),
        settings: arm.settings.clone(),
        failure: outcome.as_ref().err().map(|failure| format!("{failure:#}")),
        unserved,
        measured: outcome
            .ok()
            .filter(|samples| samples.len() >= runs.min(2))
            .and_then(Measured::of),
        difference: None,
    }
}

fn judge(report: &mut Report, arms: &[Arm]) {
    let Some(baseline) = report.arms[0].measured.as_ref().map(|first| first.figure) else {
        return;
    };
    for (entry, arm) in report.arms.iter_mut().zip(arms).skip(1) {
        let Some(measured) = &entry.measured else {
            continue;
        };
        let mut difference = Difference::between(&baseline, &measured.figure, report.metric);
        // A 95% interval misses one time in twenty. Between identical arms that says something
        // about the machine and nothing about the arms.
        if arm.is_same_as(&arms[0]) && difference.verdict != Verdict::Neutral {
            difference.verdict = Verdict::Neutral;
            report.notes.push(format!(
                "{} is the same as the first arm, so its {:+.1}% is chance or drift. Distrust other differences of that size.",
                arm.name, difference.percent
            ));
        }
        entry.difference = Some(difference);
    }
}

fn interruption_notes(options: &Options, arms: &[Arm], race: &Race) -> Vec<String> {
    let Some(signal) = race.interruption else {
        return Vec::new();
    };
    let too_few = |(arm, outcome): (&Arm, &Outcome)| match outcome.as_deref() {
        Ok([]) => Some(format!("{} has no counted run.", arm.name)),
        Ok([run]) if options.runs > 1 => {
            let figure = render::quantity(run.figure(), options.metric());
            Some(format!("{} has one counted run, of {figure}: too few to judge.", arm.name))
        }
        _ => None,
    };
    let (number, runs) = (signal.0, options.runs);
    let first = format!("Interrupted by signal {number}, before each arm had {runs} runs.");
    [first].into_iter().chain(arms.iter().zip(&race.outcomes).filter_map(too_few)).collect()
}

fn unserved_note(arm: &ArmReport) -> Option<String> {
    let (name, calls) = (&arm.name, arm.unserved.join(", "));
    (!calls.is_empty())
        .then(|| format!("{name} lacks {calls}, which the program takes from another allocator."))
}

fn method_notes(options: &Options) -> Vec<String> {
    let mut notes = Vec::new();
    let strays: Vec<_> = arm::stray_variables().map(|name| name.display().to_string()).collect();
    if !strays.is_empty() {
        notes.push(format!("Removed from the program's environment: {}.", strays.join(", ")));
    }
    if options.skip_load_check {
        notes.push("It was not confirmed that each arm's library served malloc.".into());
    }
    notes
}

/// One note for each reason why counters are missing.
fn missing_counter_notes(arms: &[ArmReport]) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (name, _) in &counters::HARDWARE {
        let mut measured = arms.iter().filter_map(|arm| arm.measured.as_ref());
        if measured.any(|runs| !runs.counters.contains_key(*name)) {
            by_reason.entry(counters::why_missing(name)).or_default().push(*name);
        }
    }
    let note =
        |(reason, names): (_, Vec<_>)| format!("No counters for {}: {reason}.", names.join(", "));
    by_reason.into_iter().map(note).collect()
}
