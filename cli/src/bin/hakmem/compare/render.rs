//! The report as text, Markdown, JSON and SVG.

use super::counters;
use comfy_table::{CellAlignment, Table, presets};
use hakmem_cli::chart::{Bar, Chart, Group};
use hakmem_cli::report::{ArmReport, Report, TIMELINE_STEP};
use hakmem_cli::stats::{Difference, Metric, VERDICT_THRESHOLD_PERCENT, Verdict};
use hakmem_cli::timeline::{self, Series};

/// Rows of cells, the heading first.
type Rows = Vec<Vec<String>>;

pub fn json(report: &Report) -> String {
    serde_json::to_string_pretty(report).expect("every key of a report is a string") + "\n"
}

pub fn text(report: &Report) -> String {
    let mut parts = vec![format!("{}\n{}", command_line(report), method(report))];
    parts.extend(tables(report).map(|rows| table(&rows, presets::NOTHING, one_line)));
    parts.push(findings(report).map(|line| one_line(&line)).collect::<Vec<_>>().join("\n"));
    parts.join("\n\n").trim_end().to_owned() + "\n"
}

pub fn markdown(report: &Report) -> String {
    // An indented block shows the command as it is, whatever characters it holds.
    let mut parts = vec![format!("    {}", command_line(report)), method(report)];
    parts.extend(tables(report).map(|rows| table(&rows, presets::ASCII_MARKDOWN, escape)));
    parts.push(findings(report).map(|line| format!("- {}\n", escape(&line))).collect());
    parts.join("\n\n").trim_end().to_owned() + "\n"
}

pub fn svg(report: &Report) -> String {
    let bar = |arm: &ArmReport| {
        let figure = arm.measured.as_ref().map(|measured| measured.figure);
        let missing = if arm.failure.is_some() { "failed" } else { "too few runs" };
        let mut caption = figure.map_or(missing.into(), |it| quantity(it.mean, report.metric));
        if let Some(difference) = &arm.difference {
            let [speed, _, verdict] = difference.cells();
            caption += &format!(", speed {speed}, {verdict}");
        }
        Bar {
            label: arm.name.clone(),
            value: figure.map_or(0.0, |figure| figure.mean),
            interval: figure.and_then(|figure| figure.interval()),
            caption,
            highlight: is_hakmem(arm),
        }
    };
    let (figure, better) = match report.metric {
        Metric::Seconds => ("wall time", "shorter"),
        Metric::Throughput => ("throughput", "longer"),
    };
    let runs = run_counts(report);
    Chart {
        title: command_line(report),
        subtitle: format!(
            "Mean {figure} of {runs} runs, with its 95% interval; {better} is faster"
        ),
        groups: vec![Group { label: String::new(), bars: report.arms.iter().map(bar).collect() }],
    }
    .to_svg()
}

/// Each arm's run with the median quiet memory.
pub fn memory_svg(report: &Report) -> String {
    let series = |(index, arm): (usize, &ArmReport)| {
        let mut runs: Vec<_> = arm.measured.as_ref()?.samples.iter().collect();
        runs.sort_by_key(|run| run.quiet_kib);
        let run = runs[runs.len() / 2];
        Some(Series {
            label: format!("{} {}", arm.name, mebibytes(run.quiet_kib? as f64)),
            mib: run.timeline_kib.iter().map(|&kib| kib as f64 / 1024.0).collect(),
            highlight: report.arms.iter().position(is_hakmem) == Some(index),
        })
    };
    let series: Vec<_> = report.arms.iter().enumerate().filter_map(series).collect();
    let subtitle = "Memory of all its processes, under load and then quiet; lower is better";
    timeline::to_svg(&command_line(report), subtitle, &series, TIMELINE_STEP.as_secs_f64())
}

fn is_hakmem(arm: &ArmReport) -> bool {
    arm.name.to_lowercase().starts_with("hakmem")
}

fn mebibytes(kib: f64) -> String {
    format!("{:.1} MiB", kib / 1024.0)
}

fn command_line(report: &Report) -> String {
    let words = report.command.iter().map(String::as_str);
    one_line(&shlex::try_join(words).expect("an argument holds no NUL"))
}

fn method(report: &Report) -> String {
    let figure = match report.metric {
        Metric::Seconds if report.load.is_some() => "The load's wall time",
        Metric::Throughput if report.load.is_some() => "The load's throughput",
        Metric::Seconds => "Wall time",
        Metric::Throughput => "The program's own throughput",
    };
    format!("{figure}, {} runs of each arm. Speed is against the first arm.", run_counts(report))
}

/// A range, if an interruption left the arms with different counts.
fn run_counts(report: &Report) -> String {
    let counts = report
        .arms
        .iter()
        .filter(|arm| arm.failure.is_none())
        .map(|arm| arm.measured.as_ref().map_or(0, |measured| measured.samples.len()));
    match (counts.clone().min().unwrap_or(report.runs), counts.max().unwrap_or(report.runs)) {
        (_, 0) => "under 2".into(),
        (0, most) => format!("up to {most}"),
        (least, most) if least == most => most.to_string(),
        (least, most) => format!("{least} to {most}"),
    }
}

/// The main table, and the counters' if there are any.
fn tables(report: &Report) -> impl Iterator<Item = Rows> {
    let heading = [
        "arm",
        "mean",
        "median",
        "spread",
        "peak RSS",
        "faults",
        "speed",
        "95% interval",
        "verdict",
    ];
    let mut main = vec![heading.map(String::from).to_vec()];
    main.extend(report.arms.iter().map(|arm| main_row(arm, report.metric)));
    if report.load.is_some() {
        let quiet = |arm: &ArmReport| Some(mebibytes(arm.measured.as_ref()?.quiet_kib?.median));
        let column = ["quiet".into()]
            .into_iter()
            .chain(report.arms.iter().map(|arm| quiet(arm).unwrap_or_default()));
        let peak = heading.iter().position(|&it| it == "peak RSS").expect("it is a heading");
        main.iter_mut().zip(column).for_each(|(row, cell)| row.insert(peak + 1, cell));
        main[0][peak] = "peak".into();
    }
    [main, counter_rows(report)].into_iter().filter(|rows| rows.len() > 1)
}

fn main_row(arm: &ArmReport, metric: Metric) -> Vec<String> {
    let figures = arm.measured.as_ref().map_or_else(Default::default, |measured| {
        [
            quantity(measured.figure.mean, metric),
            quantity(measured.figure.median, metric),
            measured.figure.spread_percent().map_or(String::new(), |it| format!("{it:.1}%")),
            mebibytes(measured.peak_rss_kib.median),
            format!("{:.0}", measured.page_faults.median),
        ]
    });
    let judgement = match &arm.difference {
        Some(found) => found.cells(),
        None => ["", "", if arm.failure.is_some() { "FAILED" } else { "" }].map(String::from),
    };
    [arm.name.clone()].into_iter().chain(figures).chain(judgement).collect()
}

fn counter_rows(report: &Report) -> Rows {
    let row = |label: &str, cell: &dyn Fn(&ArmReport) -> String| -> Vec<String> {
        [label.to_owned()].into_iter().chain(report.arms.iter().map(cell)).collect()
    };
    let mut rows = vec![row("mean count", &|arm| arm.name.clone())];
    for (name, _) in &counters::HARDWARE {
        let mean = |arm: &ArmReport| Some(arm.measured.as_ref()?.counters.get(*name)?.mean);
        if report.arms.iter().any(|arm| mean(arm).is_some()) {
            rows.push(row(name, &|arm| mean(arm).map_or(String::new(), with_prefix)));
        }
    }
    rows
}

fn table(rows: &Rows, preset: &str, clean: fn(&str) -> String) -> String {
    let mut rows = rows.iter().map(|row| row.iter().map(|cell| clean(cell)));
    let mut table = Table::new();
    table.load_preset(preset).set_header(rows.next().into_iter().flatten()).add_rows(rows);
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

/// A sentence for each failure and each verdict, and then the notes.
fn findings(report: &Report) -> impl Iterator<Item = String> {
    let sentence = |arm: &ArmReport| match (&arm.failure, &arm.difference) {
        (Some(failure), _) => Some(format!("{} failed: {failure}", arm.name)),
        (_, Some(difference)) => Some(conclusion(&arm.name, &report.arms[0].name, difference)),
        _ => None,
    };
    let notes = report.notes.iter().map(|note| format!("Note: {note}"));
    report.arms.iter().filter_map(sentence).chain(notes)
}

fn conclusion(arm: &str, baseline: &str, difference: &Difference) -> String {
    let size = difference.percent.abs();
    match difference.verdict {
        Verdict::Go => format!("{arm} is {size:.1}% faster than {baseline}."),
        Verdict::NoGo => format!("{arm} is {size:.1}% slower than {baseline}."),
        Verdict::Neutral if difference.noisy => {
            format!(
                "{arm} cannot be told from {baseline}: the noise is larger than the difference."
            )
        }
        Verdict::Neutral if size < VERDICT_THRESHOLD_PERCENT => {
            format!("{arm} is within {VERDICT_THRESHOLD_PERCENT}% of {baseline}.")
        }
        Verdict::Neutral => format!("{arm} is the same arm as {baseline}."),
    }
}

pub fn quantity(value: f64, metric: Metric) -> String {
    match metric {
        Metric::Seconds if value < 1.0 => format!("{} ms", four_digits(value * 1e3)),
        Metric::Seconds => format!("{} s", four_digits(value)),
        Metric::Throughput => with_prefix(value),
    }
}

fn with_prefix(value: f64) -> String {
    let prefixes = [(1e9, " G"), (1e6, " M"), (1e3, " k")];
    let (unit, prefix) = prefixes.into_iter().find(|&(unit, _)| value >= unit).unwrap_or((1.0, ""));
    four_digits(value / unit) + prefix
}

fn four_digits(value: f64) -> String {
    let decimals = if value > 0.0 { 3.0 - value.log10().floor() } else { 0.0 };
    format!("{value:.*}", decimals as usize)
}

/// Keeps a program's text from breaking a line or steering the terminal.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in one_line(text).chars() {
        if "\\`*_[]<>|&~#$".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use hakmem_cli::report::{Measured, Sample};

    #[test]
    fn figures_keep_four_digits() {
        assert_eq!(quantity(0.000_412_34, Metric::Seconds), "0.4123 ms");
        assert_eq!(quantity(12.345_6, Metric::Seconds), "12.35 s");
        assert_eq!(quantity(83_456_789.0, Metric::Throughput), "83.46 M");
        assert_eq!(with_prefix(0.0), "0");
    }

    #[test]
    fn counters_get_a_table_and_a_name_stays_in_its_cell() {
        let counters = [("cycles".into(), 2_000_000)].into();
        let sample = Sample { seconds: 1.0, counters, ..Sample::default() };
        let arm = ArmReport {
            name: "a|<b>\n".into(),
            library: None,
            settings: Default::default(),
            failure: None,
            unserved: Vec::new(),
            measured: Measured::of(vec![sample; 2]),
            difference: None,
        };
        let page = markdown(&Report {
            version: String::new(),
            command: vec!["true".into()],
            load: None,
            metric: Metric::Seconds,
            runs: 2,
            arms: vec![arm],
            notes: Vec::new(),
        });
        let page = page.replace(' ', "");
        assert!(page.contains("|meancount|a\\|\\<b\\>|\n"), "{page}");
        assert!(page.ends_with("|cycles|2.000M|\n"), "{page}");
    }
}
