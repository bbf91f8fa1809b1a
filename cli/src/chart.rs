//! A horizontal bar chart in SVG, with groups of bars and whiskers for intervals.

use svg::Document;
use svg::node::element::{Group as Layer, Line, Rectangle, Text, Title};

pub const MARGIN: f64 = 16.0;
pub const ROW: f64 = 22.0;
const BAR_HEIGHT: f64 = 16.0;
const PLOT_WIDTH: f64 = 400.0;
const GAP: f64 = 8.0;
const FONT_SIZE: f64 = 13.0;
/// SVG cannot measure text, so all of it is monospace, whose glyphs are about 0.6 em wide.
const GLYPH_WIDTH: f64 = 0.61 * FONT_SIZE;
const LONGEST_TEXT: usize = 110;
const INK: &str = "#1f2328";
pub const HIGHLIGHT: &str = "#2f81f7";
pub const PLAIN: &str = "#afb8c1";

/// All bars start at zero and share one scale.
#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub title: String,
    /// What the bars show and which way is better.
    pub subtitle: String,
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    /// A heading above the bars; empty for none.
    pub label: String,
    pub bars: Vec<Bar>,
}

#[derive(Clone, Debug, Default)]
pub struct Bar {
    pub label: String,
    /// Zero draws no bar, for an entry that has only a caption such as "failed".
    pub value: f64,
    pub interval: Option<(f64, f64)>,
    /// The text after the bar.
    pub caption: String,
    pub highlight: bool,
}

impl Bar {
    fn extent(&self) -> f64 {
        self.value.max(self.interval.map_or(0.0, |(_, high)| high))
    }
}

/// Maps values to x coordinates.
struct Axis {
    origin: f64,
    largest: f64,
}

impl Axis {
    fn x(&self, value: f64) -> f64 {
        (self.origin + PLOT_WIDTH * value.max(0.0) / self.largest).round()
    }
}

impl Chart {
    pub fn to_svg(&self) -> String {
        let bars = || self.groups.iter().flat_map(|group| &group.bars);
        let axis = Axis {
            origin: MARGIN + GAP + bars().map(|bar| text_width(&bar.label)).fold(0.0, f64::max),
            largest: bars().map(Bar::extent).fold(f64::MIN_POSITIVE, f64::max),
        };
        let (content, height) = self.draw(&axis);
        let headings = self.groups.iter().map(|group| &group.label);
        let width = bars()
            .map(|bar| axis.x(bar.extent()) + GAP + text_width(&bar.caption))
            .chain(headings.chain([&self.title, &self.subtitle]).map(|t| MARGIN + text_width(t)))
            .fold(0.0, f64::max)
            + MARGIN;
        document(&self.title, &self.subtitle, content, width, height)
    }

    /// Returns the drawing and its height.
    fn draw(&self, axis: &Axis) -> (Layer, f64) {
        let mut layer = Layer::new();
        let mut top = MARGIN + 2.0 * ROW;
        for group in &self.groups {
            top += GAP;
            if !group.label.is_empty() {
                layer = layer.add(text(&group.label, MARGIN, top).set("font-weight", "bold"));
                top += ROW;
            }
            for bar in &group.bars {
                layer = layer.add(draw_bar(bar, axis, top));
                top += ROW;
            }
        }
        (layer, top + GAP)
    }
}

/// A complete SVG document, on its own white ground so that it reads in a dark theme too. The
/// titles take the first two rows.
pub fn document(title: &str, subtitle: &str, content: Layer, width: f64, height: f64) -> String {
    Document::new()
        .set("viewBox", (0.0, 0.0, width, height))
        .set("width", width)
        .set("height", height)
        .set("role", "img")
        .set("font-family", "monospace")
        .set("font-size", FONT_SIZE)
        .set("fill", INK)
        .add(Title::new(printable(title)))
        .add(rectangle(0.0, 0.0, width, height, "#ffffff"))
        .add(text(title, MARGIN, MARGIN).set("font-weight", "bold"))
        .add(text(subtitle, MARGIN, MARGIN + ROW))
        .add(content)
        .to_string()
        + "\n"
}

fn draw_bar(bar: &Bar, axis: &Axis, top: f64) -> Layer {
    let colour = if bar.highlight { HIGHLIGHT } else { PLAIN };
    let length = axis.x(bar.value) - axis.origin;
    let layer = Layer::new()
        .add(text(&bar.label, axis.origin - GAP, top).set("text-anchor", "end"))
        .add(rectangle(axis.origin, top, length, BAR_HEIGHT, colour))
        .add(text(&bar.caption, axis.x(bar.extent()) + GAP, top));
    let Some((low, high)) = bar.interval else {
        return layer;
    };
    let (left, right, middle) = (axis.x(low), axis.x(high), top + BAR_HEIGHT / 2.0);
    let cap = |x| line((x, middle - 4.0), (x, middle + 4.0));
    layer.add(line((left, middle), (right, middle))).add(cap(left)).add(cap(right))
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, fill: &str) -> Rectangle {
    let corner = Rectangle::new().set("x", x).set("y", y);
    corner.set("width", width).set("height", height).set("fill", fill)
}

pub fn line(from: (f64, f64), to: (f64, f64)) -> Line {
    let start = Line::new().set("x1", from.0).set("y1", from.1);
    start.set("x2", to.0).set("y2", to.1).set("stroke", INK)
}

pub fn text(content: &str, x: f64, top: f64) -> Text {
    Text::new(printable(content)).set("x", x).set("y", top + FONT_SIZE)
}

pub fn text_width(content: &str) -> f64 {
    (printable(content).chars().count() as f64 * GLYPH_WIDTH).ceil()
}

/// One line of bounded length. XML has no escape for most control characters.
fn printable(content: &str) -> String {
    let mut glyphs = content.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut shown: String = glyphs.by_ref().take(LONGEST_TEXT).collect();
    shown.extend(glyphs.next().map(|_| '…'));
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draw(title: &str, values: &[f64]) -> String {
        let bar = |&value| Bar { label: title.into(), value, ..Bar::default() };
        let group = Group { label: title.into(), bars: values.iter().map(bar).collect() };
        Chart { title: title.into(), subtitle: String::new(), groups: vec![group] }.to_svg()
    }

    #[test]
    fn bars_are_in_proportion() {
        let svg = draw("t", &[1.0, 4.0, 0.0]);
        let document = roxmltree::Document::parse(&svg).unwrap();
        let bars = document.descendants().filter(|node| node.attribute("fill") == Some(PLAIN));
        let widths: Vec<_> = bars.filter_map(|bar| bar.attribute("width")).collect();
        assert_eq!(widths, ["100", "400", "0"]);
    }

    #[test]
    fn markup_in_a_label_stays_text() {
        let svg = draw("<script>&\u{1b}", &[0.0]);
        let document = roxmltree::Document::parse(&svg).unwrap();
        assert!(!document.descendants().any(|node| node.has_tag_name("script")));
        assert!(document.descendants().any(|node| node.text().map(str::trim) == Some("<script>&")));
    }
}
