//! A chart of memory over time in SVG: a line for each series, named at its right end.

use crate::chart::{self, HIGHLIGHT, MARGIN, PLAIN, ROW, line, text, text_width};
use svg::node::element::{Group as Layer, Polyline};

const LEFT: f64 = 90.0;
const RIGHT: f64 = 610.0;
const TOP: f64 = MARGIN + 3.0 * ROW;
const BOTTOM: f64 = TOP + 260.0;
const LABEL_HEIGHT: f64 = 15.0;
const COLOURS: [&str; 9] = [
    "#57606a", "#bc4c00", "#1a7f37", "#8250df", "#cf222e", "#bf3989", "#c297ff", "#fb8f44",
    "#ff8182",
];

pub struct Series {
    pub label: String,
    pub mib: Vec<f64>,
    pub highlight: bool,
}

impl Series {
    fn last(&self) -> f64 {
        self.mib.last().copied().unwrap_or(0.0)
    }
}

/// At most seven round whole numbers from 0 to `most`.
fn marks(most: f64) -> impl Iterator<Item = u32> {
    let mut steps = (0..9).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
    (0..=most as u32).step_by(steps.find(|&step| most < 7.0 * step as f64).unwrap_or(usize::MAX))
}

/// The values of a series are `step` seconds apart.
pub fn to_svg(title: &str, subtitle: &str, series: &[Series], step: f64) -> String {
    let seconds = series.iter().map(|it| it.mib.len()).fold(1, usize::max) as f64 * step;
    let highest = series.iter().flat_map(|it| it.mib.iter().copied()).fold(1.0, f64::max);
    let x = |time: f64| (LEFT + (RIGHT - LEFT) * time / seconds).round();
    let y = |mib: f64| (BOTTOM - (BOTTOM - TOP) * mib / highest).round();

    let mut layer = Layer::new().add(line((LEFT, BOTTOM), (RIGHT, BOTTOM)));
    for mark in marks(highest) {
        let height = y(mark.into());
        let caption = text(&format!("{mark} MiB"), LEFT - 8.0, height - LABEL_HEIGHT / 2.0);
        let rule = line((LEFT, height), (RIGHT, height)).set("stroke", PLAIN);
        layer = layer.add(rule.set("stroke-width", 0.5)).add(caption.set("text-anchor", "end"));
    }
    for mark in marks(seconds) {
        let caption = text(&format!("{mark} s"), x(mark.into()), BOTTOM + 4.0);
        layer = layer.add(caption.set("text-anchor", "middle"));
    }
    let mut coloured: Vec<_> = series.iter().zip(COLOURS.into_iter().cycle()).collect();
    coloured.sort_by(|a, b| a.0.last().total_cmp(&b.0.last()));
    let mut label_top = f64::INFINITY;
    for (above, (series, colour)) in (0..series.len()).rev().zip(coloured) {
        let (colour, width) = if series.highlight { (HIGHLIGHT, 3.0) } else { (colour, 1.5) };
        let point = |(index, &mib)| format!("{},{}", x(index as f64 * step), y(mib));
        let points = Vec::from_iter(series.mib.iter().enumerate().map(point)).join(" ");
        let curve = Polyline::new().set("points", points).set("fill", "none").set("stroke", colour);
        // The labels go upwards, and leave room for those above them.
        label_top = (y(series.last()) - LABEL_HEIGHT / 2.0).min(label_top - LABEL_HEIGHT);
        label_top = label_top.max(TOP + (above as f64 - 1.0) * LABEL_HEIGHT);
        let name = text(&series.label, RIGHT + 8.0, label_top).set("fill", colour);
        layer = layer.add(curve.set("stroke-width", width)).add(name);
    }
    let labels = series.iter().map(|it| RIGHT + 8.0 + text_width(&it.label));
    let width =
        labels.chain([title, subtitle].map(|it| MARGIN + text_width(it))).fold(RIGHT, f64::max);
    chart::document(title, subtitle, layer, width + MARGIN, BOTTOM + ROW + MARGIN)
}
