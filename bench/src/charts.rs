//! The README's two charts.

use crate::arms::{HAKMEM, Role};
use crate::results::{Outcome, Results, TIMELINE_STEP};
use crate::rows::Group;
use crate::tables::{mib, ratio};
use hakmem_cli::chart::{self, Bar, Chart, HIGHLIGHT, MARGIN, PLAIN, ROW, line, text};
use svg::node::element::{Group as Layer, Polyline};

/// The groups that the headline sums up.
pub const HEADLINE: [Group; 3] = [Group::Bound, Group::Programs, Group::Cliffs];
pub const BEST: &str = "each row's best rival";

pub fn label(results: &Results, group: Group) -> String {
    format!("{} {}", results.group(group).count(), group.title())
}

/// Such as `1.52x (median 1.20x)`. No rival means each row's best.
pub fn summary(results: &Results, group: Group, rival: Option<&str>) -> String {
    let ratios = results.advantages(group, HAKMEM, rival);
    let (mean, median) = ratios.map(|ratios| (ratios.mean(), ratios.median())).unzip();
    format!("{} (median {})", ratio(mean), ratio(median))
}

/// Each rival, and then `None` for the best on each row.
pub fn opponents(results: &Results) -> impl Iterator<Item = Option<&str>> {
    results.arms(Group::Bound, Role::Rival).into_iter().map(Some).chain([None])
}

pub fn speed(results: &Results) -> String {
    let bars = |group| {
        let bar = |rival: Option<&str>| Bar {
            label: format!("against {}", rival.unwrap_or(BEST)),
            value: results.advantages(group, HAKMEM, rival).map_or(0.0, |ratios| ratios.mean()),
            interval: None,
            caption: summary(results, group, rival),
            highlight: rival.is_none(),
        };
        chart::Group { label: label(results, group), bars: opponents(results).map(bar).collect() }
    };
    Chart {
        title: "hakmem's speed against its rivals".into(),
        subtitle: "Geometric means, with default settings. Above 1x, hakmem is the faster.".into(),
        groups: HEADLINE.map(bars).into(),
    }
    .to_svg()
}

const LEFT: f64 = 90.0;
const TOP: f64 = MARGIN + 3.0 * ROW;
const RIGHT: f64 = 620.0;
const BOTTOM: f64 = 380.0;
const LABELS_WIDTH: f64 = 230.0;
const LABEL_HEIGHT: f64 = 16.0;
const RIVAL_COLOURS: [&str; 9] = [
    "#57606a", "#bc4c00", "#1a7f37", "#8250df", "#cf222e", "#bf3989", "#c297ff", "#fb8f44",
    "#ff8182",
];

/// A line for each allocator's RSS, named at its right end.
pub fn timeline(service: &Outcome) -> String {
    let mut colours = RIVAL_COLOURS.into_iter().cycle();
    let mut series = Vec::new();
    for entry in service.entries.iter().filter(|entry| entry.role != Role::Extra) {
        let colour = if entry.arm == HAKMEM { Some(HIGHLIGHT) } else { colours.next() };
        series.extend(entry.memory.as_ref().zip(colour).map(|it| (&entry.arm, it.0, it.1)));
    }
    series.sort_by(|a, b| a.1.held_mib.total_cmp(&b.1.held_mib));
    let samples = series.iter().map(|(_, memory, _)| memory.timeline_mib.len()).max();
    let seconds = samples.unwrap_or(1) as f64 * TIMELINE_STEP;
    let highest = series.iter().map(|(_, memory, _)| memory.peak_mib).fold(1.0, f64::max);
    let x = |time: f64| (LEFT + (RIGHT - LEFT) * time / seconds).round();
    let y = |mib: f64| (BOTTOM - (BOTTOM - TOP) * mib / highest).round();

    let mut layer = Layer::new().add(line((LEFT, BOTTOM), (RIGHT, BOTTOM)));
    for mark in (0..=highest as u32).step_by(50) {
        let height = y(mark.into());
        let caption = text(&format!("{mark} MiB"), LEFT - 8.0, height - LABEL_HEIGHT / 2.0);
        let rule = line((LEFT, height), (RIGHT, height)).set("stroke", PLAIN);
        layer = layer.add(rule.set("stroke-width", 0.5)).add(caption.set("text-anchor", "end"));
    }
    for mark in (0..=seconds as u32).step_by(5) {
        let caption = text(&format!("{mark} s"), x(mark.into()), BOTTOM + 4.0);
        layer = layer.add(caption.set("text-anchor", "middle"));
    }
    let mut label_top = f64::INFINITY;
    for (above, (arm, memory, colour)) in (0..series.len()).rev().zip(series) {
        let point = |(index, &mib)| format!("{},{}", x(index as f64 * TIMELINE_STEP), y(mib));
        let points = Vec::from_iter(memory.timeline_mib.iter().enumerate().map(point)).join(" ");
        let curve = Polyline::new().set("points", points).set("fill", "none").set("stroke", colour);
        // The labels go upwards, and leave room for those above them.
        label_top = (y(memory.held_mib) - LABEL_HEIGHT / 2.0).min(label_top - LABEL_HEIGHT);
        label_top = label_top.max(TOP + (above as f64 - 1.0) * LABEL_HEIGHT);
        let name = text(&format!("{arm} {}", mib(Some(memory.held_mib))), RIGHT + 8.0, label_top);
        layer = layer
            .add(curve.set("stroke-width", if arm == HAKMEM { 3.0 } else { 1.5 }))
            .add(name.set("fill", colour));
    }
    chart::document(
        "A Python web app's memory",
        "RSS through a burst of requests, and then under a light load. Lower is better.",
        layer,
        RIGHT + LABELS_WIDTH,
        BOTTOM + ROW + MARGIN,
    )
}
