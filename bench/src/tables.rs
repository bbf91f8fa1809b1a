//! The results as tables, for the terminal and for Markdown.

use crate::arms::{HAKMEM, MIMALLOC, PROFILES, Role, heading};
use crate::measures;
use crate::results::{Cost, Entry, Outcome, Ratios, Results, Sitting};
use crate::rows::{Group, MIXED, WEB};
use clap::ValueEnum;
use comfy_table::{CellAlignment, presets};
use hakmem_cli::stats::{Difference, Metric};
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
        if self.rows.is_empty() {
            return "Not measured yet.".into();
        }
        let escaped = |cells: &Vec<String>| -> Vec<_> {
            let escape = |text: &String| text.replace('|', "\\|").replace('<', "&lt;");
            cells.iter().map(escape).collect()
        };
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::ASCII_MARKDOWN).set_header(escaped(&self.headings));
        table.add_rows(self.rows.iter().map(escaped)).to_string()
    }
}

pub fn line(label: &str, cells: impl IntoIterator<Item = String>) -> Vec<String> {
    once(label.into()).chain(cells).collect()
}

pub fn ratio(value: Option<f64>) -> String {
    value.map_or(MISSING.into(), |value| format!("{}x", short(value, 2)))
}

/// Three digits or more, with at most that many decimals unless that would leave only zeros.
fn short(value: f64, most_decimals: usize) -> String {
    let decimals = (2.0 - value.abs().log10().floor()) as usize;
    let is_tiny = value != 0.0 && value.abs() < 0.01;
    format!("{value:.*}", if is_tiny { decimals - 2 } else { decimals.min(most_decimals) })
}

pub fn mib(value: Option<f64>) -> String {
    value.map_or(MISSING.into(), |value| format!("{} MiB", short(value, 1)))
}

fn duration(ns: Option<f64>) -> String {
    let Some(ns) = ns else {
        return MISSING.into();
    };
    let units = [(1e6, "ms"), (1e3, "us")];
    let (unit, name) = units.into_iter().find(|&(unit, _)| ns >= unit).unwrap_or((1.0, "ns"));
    format!("{} {name}", short(ns / unit, 2))
}

pub fn of_group(results: &Results, group: Group) -> Table {
    match group {
        Group::Services => services(results),
        Group::Switches => switches(results),
        _ => rows(results, group),
    }
}

/// Each arm's figure, then each candidate against the best rival, and the means of those ratios.
fn rows(results: &Results, group: Group) -> Table {
    let [rivals, candidates] = [Role::Rival, Role::Candidate].map(|role| results.arms(group, role));
    let arms = [&rivals[..], &candidates].concat();
    let show = if group == Group::Memory { mib } else { duration };
    let shows_peak = !matches!(group, Group::Memory | Group::Cliffs);
    let figures = |row: &Outcome| {
        let mut cells = line(&row.name, arms.iter().map(|arm| show(row.of(arm, row.cost()))));
        for arm in &candidates {
            let advantage = row.advantage(arm, None);
            let mark = if advantage.is_some_and(|it| it < 1.0) { "loss " } else { "" };
            cells.push(format!("{mark}{}", ratio(advantage)));
            cells.extend(shows_peak.then(|| ratio(row.share(arm, MIMALLOC, Entry::peak_mib))));
        }
        cells
    };
    let mut table = Table::new(
        line("row", arms.iter().map(|arm| heading(arm))),
        results.group(group).map(figures),
    );
    let averages = [("mean", Ratios::mean as fn(&Ratios) -> f64), ("median", Ratios::median)];
    for arm in &candidates {
        let column = table.headings.len();
        table.headings.extend(once("vs best".into()).chain(shows_peak.then(|| "RSS".into())));
        for (name, average) in averages {
            let against =
                |rival| ratio(results.advantages(group, arm, rival).as_ref().map(average));
            let label = format!("{}'s {name} ratio", heading(arm));
            let mut cells = line(&label, rivals.iter().map(|&rival| against(Some(rival))));
            cells.resize(column, String::new());
            cells.push(against(None));
            table.rows.push(cells);
        }
    }
    table
}

fn requests_a_second(ns: Option<f64>) -> String {
    ns.map_or(MISSING.into(), |ns| format!("{:.0}/s", 1e9 / ns))
}

fn services(results: &Results) -> Table {
    const COSTS: [Cost; 3] = [Entry::ns, Entry::peak_mib, Entry::held_mib];
    let services = results.group(Group::Services);
    let [rivals, candidates] =
        [Role::Rival, Role::Candidate].map(|role| results.arms(Group::Services, role));
    let figures = |arm: &&str| {
        let cells = services.clone().flat_map(|row| {
            let [ns, peak, quiet] = COSTS.map(|cost| row.of(arm, cost));
            [requests_a_second(ns), mib(peak), mib(quiet)]
        });
        line(&heading(arm), cells)
    };
    let ratios = |arm: &&str| {
        let cells = services.clone().flat_map(|row| {
            let [ns, peak, quiet] = COSTS.map(|cost| row.share(arm, row.best_rival(cost)?, cost));
            [ns.map(f64::recip), peak, quiet].map(ratio)
        });
        line(&format!("{} over the best rival", heading(arm)), cells)
    };
    let headings = services
        .clone()
        .flat_map(|row| [format!("{}: requests", row.name), "peak".into(), "quiet".into()]);
    let lines = rivals.iter().chain(&candidates).map(figures).chain(candidates.iter().map(ratios));
    Table::new(line("allocator", headings), lines)
}

/// Each profile's speed against the default's, and its memory.
pub fn profiles(results: &Results) -> Table {
    let priced = |name| results.row(name).filter(|row| row.entry(PROFILES[0]).is_some());
    let (web, mixed) = (priced(WEB), priced(MIXED[0]));
    let price = |arm: &str| {
        let speed =
            |row: Option<&Outcome>| ratio(row.and_then(|row| row.advantage(arm, Some(HAKMEM))));
        let memory = |cost| mib(web.and_then(|row| row.of(arm, cost)));
        let cells = [speed(mixed), speed(web), memory(Entry::peak_mib), memory(Entry::held_mib)];
        line(if arm == HAKMEM { "DEFAULT" } else { arm }, cells)
    };
    let arms = once(HAKMEM).chain(PROFILES).filter(|_| web.or(mixed).is_some());
    Table::new(["profile", "speed on Mixed", "speed on web", "peak", "quiet"], arms.map(price))
}

fn switches(results: &Results) -> Table {
    let figures = |row: &Outcome| {
        let mut cells = line(&row.name, row.entries.iter().map(|entry| duration(entry.ns())));
        let [off, on] = ["off", "on"].map(|arm| row.entry(arm)?.summary(|run| 1.0 / run.ns));
        if let Some((off, on)) = off.zip(on) {
            let change = Difference::between(&off, &on, Metric::Throughput);
            let [mean, interval, verdict] = change.cells();
            let median = format!("{:+.1}%", change.median_percent);
            let peak = ratio(row.share("on", "off", Entry::peak_mib));
            cells.extend([mean, interval, median, peak, verdict]);
        }
        cells
    };
    let headings =
        ["switch", "step, off", "step, on", "mean", "95% interval", "median", "RSS", "verdict"];
    Table::new(headings, results.group(Group::Switches).map(figures))
}

pub fn measures(results: &Results, arm: &str) -> Table {
    let measured = measures::all(results, arm).into_iter();
    let lines = measured.filter_map(|(name, value)| Some(line(&name, [short(value?, 2)])));
    Table::new(["measure", &heading(arm)], lines)
}

/// A column for each sitting, with the groups that it measured.
pub fn sittings(results: &Results) -> Table {
    let across = |label: &str, cell: &dyn Fn(&Sitting) -> String| {
        line(label, results.sittings.iter().map(cell))
    };
    let groups = |sitting: &Sitting| {
        let share = |&group: &Group| {
            let rows = results.group(group);
            let here = rows.clone().filter(|row| row.sitting == sitting.started).count();
            let part = if here < rows.count() { format!("{here} of ") } else { String::new() };
            (here > 0).then(|| part + &group.name())
        };
        Vec::from_iter(Group::value_variants().iter().filter_map(share)).join(", ")
    };
    let mut table = Table::new(across("run of", &|sitting| sitting.started.clone()), []);
    if let Some(last) = results.sittings.last() {
        table.rows.push(across("groups", &groups));
        table.rows.push(across("minutes", &|it| format!("{:.1}", it.seconds as f64 / 60.0)));
        for (name, _) in &last.machine {
            table.rows.push(across(name, &|sitting| {
                let fact = sitting.machine.iter().find(|fact| fact.0 == *name);
                fact.map_or(MISSING.into(), |fact| fact.1.clone())
            }));
        }
    }
    table
}
