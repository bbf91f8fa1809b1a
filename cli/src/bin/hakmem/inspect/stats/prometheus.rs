//! A reading in Prometheus's text format.

use super::reading::{Bin, Reading, Thread};

pub fn render(Reading { pid, heap, .. }: &Reading) -> String {
    let mut out = String::new();
    // The labels of a sample follow `pid`, so each starts with a comma.
    let mut family = |name: &str, help: &str, samples: Vec<(String, u64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        out += &format!("# HELP hakmem_{name} {help}.\n# TYPE hakmem_{name} {kind}\n");
        for (labels, value) in samples {
            out += &format!("hakmem_{name}{{pid=\"{pid}\"{labels}}} {value}\n");
        }
    };
    for (name, value, meaning) in heap.bytes.figures() {
        family(
            &format!("{name}_bytes"),
            &format!("Bytes of {meaning}"),
            vec![(String::new(), value)],
        );
    }

    // Bins with and without a header can have the same size and alignment, and a series is unique.
    let mut slots = std::collections::BTreeMap::<_, u64>::new();
    for &Bin { size, alignment, live, cached, unused } in &heap.bins {
        for (state, count) in [("live", live), ("cached", cached), ("unused", unused)] {
            let sum = slots.entry((size, alignment, state)).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    let slots = slots.into_iter().map(|((size, alignment, state), count)| {
        (format!(r#",size="{size}",alignment="{alignment}",state="{state}""#), count)
    });
    family("bin_slots", "Slots in the slabs of each bin", slots.collect());

    let threads = |value: fn(&Thread) -> u64| {
        let sample = |thread: &Thread| {
            let name = thread.name.replace('\\', r"\\").replace('"', r#"\""#);
            (format!(r#",thread="{}",name="{name}""#, thread.id), value(thread))
        };
        heap.threads.iter().map(sample).collect()
    };
    family("thread_allocations_total", "Allocations by each thread", threads(|it| it.allocations));
    family("thread_cached_bytes", "Bytes in each thread's cache", threads(|it| it.cached));
    out
}
