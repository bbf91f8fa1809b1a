//! Rust collections through `GlobalAlloc`: a table of records that are built, cloned and replaced.

use hakmem_bench_rust::{check_allocator, fail, report_throughput};
use std::collections::{BTreeMap, HashMap, LinkedList};
use std::hint::black_box;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Instant;

const TEXT: &str = "a string that is cut to a random length and then copied to a heap";

/// Each collection is short, so that the time goes to allocating it and not to searching it.
#[derive(Clone, Default)]
struct Record {
    words: Vec<String>,
    values: Vec<u64>,
    history: LinkedList<u64>,
    ordered: BTreeMap<u64, Box<u64>>,
    hashed: HashMap<u64, Box<u64>>,
}

fn make_record(random: u64) -> Rc<Record> {
    let mut record = Record::default();
    for i in 0..6 {
        // Lengths of 17 to 32 bytes take one path through `memcpy`, which keeps it predictable.
        let length = 17 + (random >> (4 * i)) as usize % 16;
        record.words.push(TEXT[..length].to_owned());
        record.values.push(random);
        record.history.push_back(random);
    }
    record.ordered.insert(random, Box::new(random));
    record.hashed.insert(random, Box::new(random));
    black_box(Rc::new(record))
}

fn churn(operations: u32, live: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut table: Vec<_> = (0..live).map(|_| make_record(random.u64(..))).collect();
    for _ in 0..operations / 2 {
        let record = make_record(random.u64(..));
        table[random.usize(..live)] = black_box(Rc::new(Record::clone(&record)));
    }
}

fn main() {
    let parse = |text: String| text.trim().parse().map(NonZeroU32::get);
    let arguments: Vec<_> = std::env::args().skip(1).map(parse).collect();
    let [Ok(operations), Ok(live)] = arguments[..] else {
        fail("expected the arguments OPERATIONS LIVE, each a whole number from 1 to 4294967295");
    };
    check_allocator();
    let start = Instant::now();
    churn(operations, live as usize);
    let elapsed_ns = start.elapsed().as_nanos() as u64;
    report_throughput(operations.into(), live.into(), elapsed_ns);
}
