//! A reading as tables.

use super::reading::{Bin, Reading, Thread};
use crate::inspect::bytes;
use comfy_table::{CellAlignment, Table, presets::NOTHING};
use std::cmp::Reverse;

const ROWS: usize = 5;

pub fn totals(reading: &Reading) -> String {
    let lines = reading.heap.bytes.figures();
    lines
        .map(|(name, count, meaning)| format!("{name:8} {:>11}  {meaning}\n", bytes(count)))
        .concat()
}

/// The rows of the `items` with the highest `rank`, numbers to the right.
fn table<T, const N: usize>(
    heading: [&str; N],
    items: &[T],
    rank: impl Fn(&T) -> u64,
    row: impl Fn(&T) -> [String; N],
) -> String {
    let mut items: Vec<&T> = items.iter().collect();
    items.sort_by_key(|item| Reverse(rank(item)));
    let mut table = Table::new();
    table.load_preset(NOTHING).set_header(heading).add_rows(items.into_iter().take(ROWS).map(row));
    table.column_iter_mut().skip(1).for_each(|it| it.set_cell_alignment(CellAlignment::Right));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 1)));
    format!("\n{}\n", table.trim_fmt())
}

/// With an `earlier` reading, threads are ranked by their allocations since then.
pub fn tables(reading: &Reading, earlier: Option<&Reading>) -> String {
    let Reading { heap, time, .. } = reading;
    let waste = |bin: &Bin| bin.cached.saturating_add(bin.unused).saturating_mul(bin.size);
    let bins =
        table(["bins that waste most", "live", "free", "in use"], &heap.bins, waste, |bin| {
            let (live, free) = (bin.live.saturating_mul(bin.size), waste(bin));
            let aligned = (bin.alignment > 16).then(|| format!(", aligned to {}", bin.alignment));
            let share = 100.0 * live as f64 / live.saturating_add(free).max(1) as f64;
            let name = format!("{} B{}", bin.size, aligned.unwrap_or_default());
            [name, bytes(live), bytes(free), format!("{share:.0}%")]
        });

    let allocations = |thread: &Thread| {
        let Some(earlier) = earlier else { return thread.allocations };
        let before = earlier.heap.threads.iter().find(|it| it.id == thread.id);
        let since = thread.allocations.saturating_sub(before.map_or(0, |it| it.allocations));
        (since as f64 / (*time - earlier.time).as_secs_f64()) as u64
    };
    let unit = if earlier.is_some() { "allocations/s" } else { "allocations" };
    let threads = |title, rank: &dyn Fn(&Thread) -> u64| {
        table([title, unit, "cached"], &heap.threads, rank, |thread| {
            let count = indicatif::HumanCount(allocations(thread)).to_string();
            [format!("{} {}", thread.id, thread.name), count, bytes(thread.cached)]
        })
    };
    if heap.threads.len() <= ROWS {
        return bins + &threads("threads", &allocations);
    }
    bins + &threads("threads that allocate most", &allocations)
        + &threads("threads that cache most", &|thread| thread.cached)
}
