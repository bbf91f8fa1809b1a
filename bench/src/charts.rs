//! The README's two charts.

use crate::arms::{HAKMEM, Role};
use crate::results::{Entry, Outcome, Results, TIMELINE_STEP};
use crate::rows::Group;
use crate::tables::{mib, ratio};
use hakmem_cli::chart::{self, Bar, Chart};
use hakmem_cli::timeline::{self, Series};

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

/// A line for each allocator's RSS.
pub fn timeline(service: &Outcome) -> String {
    let series = |entry: &Entry| {
        let memory = entry.memory.as_ref().filter(|_| entry.role != Role::Extra)?;
        let label = format!("{} {}", entry.arm, mib(Some(memory.held_mib)));
        Some(Series { label, mib: memory.timeline_mib.clone(), highlight: entry.arm == HAKMEM })
    };
    timeline::to_svg(
        "A Python web app's memory",
        "RSS through a burst of requests, and then under a light load. Lower is better.",
        &Vec::from_iter(service.entries.iter().filter_map(series)),
        TIMELINE_STEP,
    )
}
