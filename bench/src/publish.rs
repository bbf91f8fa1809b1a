//! Rewrites the figures in the docs: the blocks between `<!-- NAME:start -->` and
//! `<!-- NAME:end -->`, and the chart.

use crate::arms::{FAST, HAKMEM};
use crate::results::Results;
use crate::rows::Group;
use crate::tables::{self, Table, ratio};
use crate::targets::SETS;
use anyhow::{Context, Result};
use hakmem_cli::chart::{self, Bar, Chart};
use std::fs;
use std::path::Path;

pub fn rewrite_docs(root: &Path, results: &Results, patterns: Vec<Vec<String>>) -> Result<()> {
    fs::write(root.join("docs/benchmarks.svg"), chart(results).to_svg())?;
    rewrite(&root.join("docs/benchmarks.md"), &figures(results, patterns))?;
    rewrite(&root.join("README.md"), &[("headline", headline(results))])
}

fn rewrite(path: &Path, blocks: &[(&str, String)]) -> Result<()> {
    let context = || format!("cannot rewrite {}", path.display());
    let mut page = fs::read_to_string(path).with_context(context)?;
    for (name, content) in blocks {
        page = replace_block(&page, name, content).with_context(context)?;
    }
    fs::write(path, page).with_context(context)
}

pub fn replace_block(page: &str, name: &str, content: &str) -> Result<String> {
    let [start, end] = ["start", "end"].map(|side| format!("<!-- {name}:{side} -->"));
    let (before, rest) = page.split_once(&start).with_context(|| format!("{start} is missing"))?;
    let (_, after) = rest.split_once(&end).with_context(|| format!("{end} is missing"))?;
    Ok(format!("{before}{start}\n\n{content}\n\n{end}{after}"))
}

fn figures(results: &Results, mut patterns: Vec<Vec<String>>) -> Vec<(&'static str, String)> {
    let facts = results.machine.iter().map(|(name, value)| vec![name.clone(), value.clone()]);
    let runs = vec!["counted runs of each arm".into(), results.runs.to_string()];
    let blocks = [
        ("targets", tables::targets(results)),
        ("bound-means", tables::means(results, Group::Bound)),
        ("bound-rows", tables::times(results, Group::Bound)),
        ("floor", tables::above_floor(results)),
        ("program-means", tables::means(results, Group::Programs)),
        ("program-rows", tables::times(results, Group::Programs)),
        ("other-rows", tables::times(results, Group::Other)),
        ("growth", tables::growth(results)),
        ("peak-rss", tables::peak_rss(results)),
        ("switches", tables::switches(results)),
        ("machine", Table::new(["item", "value"], facts.chain([runs]))),
        ("sizes", Table::new(patterns.remove(0), patterns)),
    ];
    let mut blocks = Vec::from(blocks.map(|(name, table)| (name, table.markdown())));
    blocks.push(("chart", picture("benchmarks.svg")));
    blocks
}

fn picture(path: &str) -> String {
    format!("![hakmem's speed against each rival]({path})")
}

/// Such as `1.52x (median 1.20x), RSS 0.98x`.
fn summary(results: &Results, group: Group, arm: &str, rival: &str) -> String {
    let speed = results.speed_ratios(group, arm, rival);
    format!(
        "{} (median {}), RSS {}",
        ratio(speed.as_ref().map(|ratios| ratios.geometric_mean())),
        ratio(speed.as_ref().map(|ratios| ratios.median())),
        ratio(results.mean_rss_ratio(group, arm, rival)),
    )
}

fn headline(results: &Results) -> String {
    let sets = SETS.map(|(group, set)| format!("{} {set}", results.group(group).count()));
    let line = |rival: &str| {
        let cells = SETS.map(|(group, _)| summary(results, group, HAKMEM, rival));
        [&[rival.into()], &cells[..]].concat()
    };
    let headings = ["hakmem's speed against", &sets[0], &sets[1]];
    let table = Table::new(headings, results.rivals().map(line)).markdown();
    let [bound_losses, program_losses] = SETS.map(|(group, _)| {
        let ratios = results.ratios(group, |outcome| outcome.against_best(HAKMEM));
        ratios.map_or("an unknown number".into(), |ratios| ratios.count_below(1.0).to_string())
    });
    format!(
        "{}\n\n{table}\n\nThese are geometric means with default settings. A rival is faster on \
         {bound_losses} of the allocator-bound rows and on {program_losses} of the programs. \
         [Benchmarks](docs/benchmarks.md) has every row, the method and the hardware.",
        picture("docs/benchmarks.svg"),
    )
}

fn chart(results: &Results) -> Chart {
    let bar = |group, arm: &str, rival: &str| Bar {
        label: if arm == FAST { "with FAST".into() } else { format!("against {rival}") },
        value: results.speed_ratios(group, arm, rival).map_or(0.0, |all| all.geometric_mean()),
        interval: None,
        caption: summary(results, group, arm, rival),
        highlight: arm == HAKMEM,
    };
    let set = |(group, set): (Group, &str)| chart::Group {
        label: format!("{} {set}", results.group(group).count()),
        bars: results
            .rivals()
            .flat_map(|rival| [HAKMEM, FAST].map(|arm| bar(group, arm, rival)))
            .collect(),
    };
    Chart {
        title: "hakmem's speed against each rival".into(),
        subtitle: "Geometric means. Speed above 1x and peak RSS below 1x favour hakmem.".into(),
        groups: SETS.map(set).into(),
    }
}
