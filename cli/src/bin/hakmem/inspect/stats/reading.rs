//! The statistics that a process answered with.

use crate::inspect::{mailbox::Mailbox, shared::layout::STATS};
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use std::time::Instant;

#[derive(Deserialize)]
pub struct Totals {
    pub live: u64,
    pub cached: u64,
    pub dirty: u64,
    pub resident: u64,
    pub mapped: u64,
    pub peak: u64,
}

impl Totals {
    /// Each figure's name, value and meaning.
    pub fn figures(&self) -> [(&'static str, u64, &'static str); 6] {
        [
            ("live", self.live, "blocks that the program holds"),
            ("cached", self.cached, "free blocks in thread caches and depots"),
            ("dirty", self.dirty, "free pages that have not gone back to the kernel"),
            ("resident", self.resident, "all that may be in RAM, metadata included"),
            ("mapped", self.mapped, "address space"),
            ("peak", self.peak, "the most that live and cached have been"),
        ]
    }
}

#[derive(Deserialize)]
pub struct Bin {
    pub size: u64,
    pub alignment: u64,
    pub live: u64,
    pub cached: u64,
    pub unused: u64,
}

#[derive(Deserialize)]
pub struct Thread {
    pub id: u64,
    pub allocations: u64,
    pub cached: u64,
    #[serde(skip)]
    pub name: String,
}

#[derive(Deserialize)]
pub struct Heap {
    pub bytes: Totals,
    pub bins: Vec<Bin>,
    pub threads: Vec<Thread>,
}

pub struct Reading {
    pub pid: u32,
    pub time: Instant,
    /// With thread ids as the command's PID namespace has them.
    pub heap: Heap,
    /// All that the process said.
    pub json: Value,
}

impl Reading {
    pub fn take(mailbox: &Mailbox) -> Result<Self> {
        let pid = mailbox.process.pid;
        let later = "it answers at its next tick, or always if started with HAKMEM_BACKGROUND=1";
        let answer = mailbox.alone(|| mailbox.request([STATS, 0, 0], later))?;
        let answer = answer.with_context(|| format!("process {pid} could not add up its heap"))?;
        let parse = |json: Value| Ok((Heap::deserialize(&json)?, json));
        let (mut heap, json) = (serde_json::from_slice(&answer).and_then(parse).ok())
            .with_context(|| format!("the answer of process {pid} is not hakmem's statistics"))?;
        let mut living = mailbox.process.threads();
        heap.threads.retain_mut(|thread| {
            living
                .remove(&thread.id)
                .map(|it| (thread.id, thread.name) = (it.id, it.name))
                .is_some()
        });
        Ok(Self { pid, time: Instant::now(), heap, json })
    }
}
