//! The results as tables, for the terminal and for Markdown.

use crate::arms::{FAST, FLOOR, HAKMEM, MIMALLOC, heading};
use crate::results::{Outcome, Ratios, Results};
use crate::rows::{Group, MIXED, SCALING};
use crate::targets::{self, Better, Target};
use comfy_table::{CellAlignment, presets};
use std::iter::once;

const MISSING: &str = "-";

pub struct Table {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(
        headings: impl IntoIterator<Item = impl ToString>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            headings: headings.into_iter().map(|text| text.to_string()).collect(),
            rows: rows.into_iter().collect(),
        }
    }

    pub fn terminal(&self) -> String {
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::NOTHING).set_header(&self.headings).add_rows(&self.rows);
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
            column.set_padding((1, 0));
        }
        table.trim_fmt()
    }

    pub fn markdown(&self) -> String {
        let escaped = |cells: &Vec<String>| -> Vec<_> {
            let escape = |text: &String| text.replace('|', "\\|").replace('<', "&lt;");
            cells.iter().map(escape).collect()
        };
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::ASCII_MARKDOWN).set_header(escaped(&self.headings));
        table.add_rows(self.rows.iter().map(escaped)).to_string()
    }
}

pub fn ratio(value: Option<f64>) -> String {
    value.map_or(MISSING.into(), |value| format!("{value:.2}x"))
}

fn duration(seconds: Option<f64>) -> String {
    match seconds {
        None => "failed".into(),
        Some(time) if time < 1e-6 => format!("{:.1} ns", time * 1e9),
        Some(time) if time < 1e-4 => format!("{:.1} us", time * 1e6),
        Some(time) if time < 1e-2 => format!("{:.2} ms", time * 1e3),
        Some(time) => format!("{:.1} ms", time * 1e3),
    }
}

fn arm_headings(first: &str, results: &Results) -> impl Iterator<Item = String> {
    once(first.into()).chain(results.arms.iter().map(|arm| heading(arm)))
}

/// A line for each outcome, with one cell for each arm.
fn by_arm<'a>(
    results: &Results,
    outcomes: impl Iterator<Item = &'a Outcome>,
    cell: impl Fn(&Outcome, &str) -> String,
) -> Table {
    let line = |outcome: &Outcome| {
        let cells = results.arms.iter().map(|arm| cell(outcome, arm));
        once(outcome.row.name.clone()).chain(cells).collect()
    };
    let headings = arm_headings("row", results);
    Table::new(headings, outcomes.map(line))
}

/// Each arm's time, then each candidate's speed against the best rival and RSS against mimalloc.
pub fn times(results: &Results, group: Group) -> Table {
    let time = |outcome: &Outcome, arm: &str| duration(outcome.seconds(arm));
    let mut table = by_arm(results, results.group(group), time);
    for arm in results.candidates() {
        table.headings.extend([format!("{} speed", heading(arm)), "RSS".into()]);
        for (line, outcome) in table.rows.iter_mut().zip(results.group(group)) {
            line.extend([outcome.against_best(arm), outcome.rss_ratio(arm, MIMALLOC)].map(ratio));
        }
    }
    table
}

pub fn peak_rss(results: &Results) -> Table {
    let outcomes = results.outcomes.iter().filter(|outcome| outcome.row.group != Group::Switches);
    by_arm(results, outcomes, |outcome, arm| {
        outcome.rss_kib(arm).map_or("failed".into(), |kib| format!("{:.1}", kib / 1024.0))
    })
}

/// Each candidate against each rival, over all rows of a group.
pub fn means(results: &Results, group: Group) -> Table {
    let line = |rival: &str| {
        let cells = results.candidates().flat_map(|arm| {
            let speed = results.speed_ratios(group, arm, rival);
            [
                speed.as_ref().map(Ratios::geometric_mean),
                speed.as_ref().map(Ratios::median),
                results.mean_rss_ratio(group, arm, rival),
            ]
        });
        once(rival.into()).chain(cells.map(ratio)).collect()
    };
    let headings = results.candidates().flat_map(|arm| {
        [format!("{} speed, geomean", heading(arm)), "median".into(), "peak RSS".into()]
    });
    Table::new(once("against".into()).chain(headings), results.rivals().map(line))
}

pub fn above_floor(results: &Results) -> Table {
    let line = |outcome: &Outcome| {
        let shares = results.candidates().map(|arm| ratio(outcome.share_above_floor(arm)));
        let start = [outcome.row.name.clone(), duration(outcome.seconds(FLOOR))];
        start.into_iter().chain(shares).collect()
    };
    let headings = ["time above the floor, against the best rival's", FLOOR].map(String::from);
    let outcomes = MIXED.into_iter().filter_map(|name| results.row(name));
    Table::new(headings.into_iter().chain(results.candidates().map(heading)), outcomes.map(line))
}

pub fn growth(results: &Results) -> Table {
    let line = |pattern: &str| {
        let factors: Vec<_> = results.arms.iter().map(|arm| results.growth(pattern, arm)).collect();
        let measured = factors.iter().any(Option::is_some);
        measured.then(|| once(pattern.into()).chain(factors.into_iter().map(ratio)).collect())
    };
    let headings = arm_headings("cost at 10x over 1x", results);
    Table::new(headings, SCALING.into_iter().filter_map(line))
}

pub fn switches(results: &Results) -> Table {
    let line = |outcome: &Outcome| {
        let mut cells = vec![outcome.row.name.clone()];
        cells.extend(outcome.arms.iter().map(|arm| duration(outcome.seconds(arm))));
        if let Some(change) = outcome.report.arms.last().and_then(|arm| arm.difference) {
            cells.extend([
                format!("{:+.1}%", change.percent),
                format!("{:+.1}% to {:+.1}%", change.low_percent, change.high_percent),
                format!("{:+.1}%", change.median_percent),
                ratio(outcome.rss_ratio(&outcome.arms[1], &outcome.arms[0])),
                format!("{}{}", change.verdict, if change.noisy { " (noisy)" } else { "" }),
            ]);
        }
        cells
    };
    let headings =
        ["switch", "step, off", "step, on", "mean", "95% interval", "median", "RSS", "verdict"];
    Table::new(headings, results.group(Group::Switches).map(line))
}

pub fn targets(results: &Results) -> Table {
    let line = |target: Target| {
        let show = |value: Option<f64>| {
            let digits = if target.unit == " KiB" { 0 } else { 2 };
            value.map_or(MISSING.into(), |value| format!("{value:.digits$}{}", target.unit))
        };
        let side = match target.better {
            Better::Higher => "at least",
            Better::Lower => "at most",
        };
        vec![
            target.measure.clone(),
            format!("{side} {}", show(Some(target.must))),
            show(target.aim),
            show(target.values[0]),
            show(target.values[1]),
            target.verdict().into(),
        ]
    };
    let headings = ["measure", "target", "aim", HAKMEM, FAST, "result"];
    Table::new(headings, targets::all(results).into_iter().map(line))
}
