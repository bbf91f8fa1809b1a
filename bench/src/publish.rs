//! Merges a run into the published data, and rewrites the docs from that: the charts, and the
//! blocks between `<!-- NAME:start -->` and `<!-- NAME:end -->`.

use crate::arms::{HAKMEM, MIMALLOC};
use crate::charts::{self, BEST, HEADLINE};
use crate::results::{Entry, Ratios, Results};
use crate::rows::{Group, WEB};
use crate::tables::{self, Table, line, mib, ratio};
use crate::{measures, store};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use std::fs;
use std::path::Path;

pub fn publish(root: &Path, newer: &Results) -> Result<()> {
    let data = root.join("docs/benchmarks.json");
    let mut results = if data.exists() { store::load(&data)? } else { Results::default() };
    results.merge(newer);
    for group in Group::value_variants() {
        let is_there = results.group(*group).next().is_some();
        ensure!(is_there, "the docs need the group {}; run the whole suite", group.name());
    }
    let web = results.row(WEB).context("the web service is missing")?;
    store::save(&data, &results)?;
    fs::write(root.join("docs/benchmarks.svg"), charts::speed(&results))?;
    fs::write(root.join("docs/memory-over-time.svg"), charts::timeline(web))?;

    let table = |&group: &Group| (group.name(), tables::of_group(&results, group).markdown());
    let (switches, mut blocks): (Vec<_>, Vec<_>) =
        Group::value_variants().iter().map(table).partition(|it| it.0 == Group::Switches.name());
    blocks.push(("profiles".into(), tables::profiles(&results).markdown()));
    blocks.push(("machine".into(), tables::sittings(&results).markdown()));
    rewrite(&root.join("docs/benchmarks.md"), &blocks)?;
    rewrite(&root.join("docs/splits.md"), &switches)?;
    rewrite(&root.join("README.md"), &[("headline".into(), headline(&results))])
}

fn rewrite(path: &Path, blocks: &[(String, String)]) -> Result<()> {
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

fn headline(results: &Results) -> String {
    let against = |rival: Option<&str>| {
        line(rival.unwrap_or(BEST), HEADLINE.map(|group| charts::summary(results, group, rival)))
    };
    let losses = HEADLINE.map(|group| {
        let lost = |it: Ratios| format!("{}, at worst {}", it.losses(), ratio(Some(it.least())));
        results.advantages(group, HAKMEM, None).map(lost).unwrap_or_default()
    });
    let table = Table::new(
        line("hakmem's speed against", HEADLINE.map(|group| charts::label(results, group))),
        charts::opponents(results).map(against).chain([line("rows lost to a rival", losses)]),
    );
    let [bound_peak, program_peak] = [Group::Bound, Group::Programs]
        .map(|group| ratio(measures::large_peaks(results, group, HAKMEM).1));
    format!(
        "![hakmem's speed against its rivals](docs/benchmarks.svg)\n\n\
         ![A web app's memory over time on each allocator](docs/memory-over-time.svg)\n\n\
         {}\n\n\
         These are geometric means, with hakmem's default settings. Where peak RSS is above 10 MiB, \
         it is {bound_peak} {MIMALLOC}'s on the allocator-bound rows and {program_peak} on the \
         programs. {}[Benchmarks](docs/benchmarks.md) has every row, the method and the hardware.",
        table.markdown(),
        web_sentence(results).unwrap_or_default(),
    )
}

fn web_sentence(results: &Results) -> Option<String> {
    let web = results.row(WEB)?;
    let leanest = web.best_rival(Entry::held_mib)?;
    let [ours, theirs] = [HAKMEM, leanest].map(|arm| mib(web.of(arm, Entry::held_mib)));
    Some(format!(
        "The web app runs at {} the speed of its fastest rival, and holds {ours} once it is quiet, \
         where the leanest rival ({leanest}) holds {theirs}. ",
        ratio(web.advantage(HAKMEM, None)),
    ))
}
