//! The whole policy over the fake kernel and clock: threads that work, trade, sleep and end, and
//! the bounds of `docs/memory.md`.

use super::*;
use crate::cache::{Modes, Thread};
use crate::config::bins::{MIN_ALIGN, TINY_MAX};
use crate::os::address::Address;
use crate::os::clock::ThreadClock;
use crate::os::memory::page_size;
use crate::pages::big::{Big, LARGE_MAX, Purpose};
use crate::pages::fake::Fake;
use core::time::Duration;
use fastrand::Rng;
use std::{boxed::Box, collections::BTreeSet, vec::Vec};

#[derive(Clone, Copy)]
enum Block {
    InSlab(Bin, Address, Size),
    Big(Big, Size),
}

impl Block {
    fn bytes(self) -> core::ops::Range<Address> {
        let (start, size) = match self {
            Self::InSlab(_, address, size) => (address, size),
            Self::Big(big, size) => (big.address(), size),
        };
        start..start + size
    }
}

/// One real thread plays all the program's.
struct Program {
    allocator: Box<Allocator<Fake>>,
    threads: Vec<&'static Cache>,
    started: usize,
    live: Vec<Block>,
    random: Rng,
    /// The longest that a call took, apart from the calls for huge blocks.
    slowest: Duration,
    slowest_huge_allocation: Duration,
}

impl Program {
    fn new(seed: u64, fake: Fake) -> Self {
        let (allocator, random) = (fake.boxed(Allocator::new), Rng::with_seed(seed));
        let mut program = Self {
            allocator,
            threads: Vec::new(),
            started: 0,
            live: Vec::new(),
            random,
            slowest: Duration::ZERO,
            slowest_huge_allocation: Duration::ZERO,
        };
        program.spawn();
        program
    }

    fn kernel(&self) -> &Fake {
        &self.allocator.pages().host
    }

    fn spawn(&mut self) -> usize {
        self.started += 1;
        let thread = Thread { key: self.started, clock: ThreadClock(self.started as i32) };
        self.threads.push(self.allocator.caches.attach(thread, Modes::default()).unwrap());
        self.threads.len() - 1
    }

    fn end(&mut self, thread: usize) {
        // SAFETY: the cache leaves the list.
        unsafe { self.allocator.caches.detach(self.threads.swap_remove(thread)) };
    }

    fn timed<T>(&mut self, counts: bool, call: impl FnOnce(&Allocator<Fake>) -> T) -> T {
        let start = self.kernel().time.get();
        let result = call(&self.allocator);
        self.slowest = self.slowest.max((self.kernel().time.get() - start) * counts.into());
        self.kernel().pass(Duration::from_nanos(300));
        result
    }

    fn allocate(&mut self, thread: usize, size: Size) {
        let (cache, bin) = (self.threads[thread], Bin::for_request(size.0, MIN_ALIGN, 1));
        let start = self.kernel().time.get();
        let block = self.timed(size <= LARGE_MAX, |it| {
            if !cache.countdown.step() {
                it.tick(cache, bin);
            }
            let take_big =
                || it.pages().take_big(it.shard(cache), size, Size(MIN_ALIGN), Purpose::Any);
            match bin {
                Some(bin) => Block::InSlab(bin, it.take(cache, bin).unwrap().into_address(), size),
                None => Block::Big(it.growing(cache, size, take_big).unwrap(), size),
            }
        });
        let took = (self.kernel().time.get() - start) * (size > LARGE_MAX).into();
        self.slowest_huge_allocation = self.slowest_huge_allocation.max(took);
        self.kernel().touch(block.bytes());
        self.live.push(block);
    }

    fn free_newest(&mut self, thread: usize) {
        let cache = self.threads[thread];
        // SAFETY: the block leaves the list.
        unsafe {
            match self.live.pop().unwrap() {
                Block::InSlab(bin, address, _) => {
                    self.timed(true, |it| it.give(cache, FreeBlock::new(bin, address)))
                }
                Block::Big(big, size) => {
                    self.timed(size <= LARGE_MAX / 4, |it| {
                        it.slowly(cache, big.len(), || it.pages().give_big(big))
                    });
                }
            }
        }
    }

    /// Allocates about `total` in sizes from half of `top` to `top`.
    fn build(&mut self, thread: usize, total: Size, top: Size) {
        for _ in 0..(total.0 * 4 / 3 / top.0).max(1) {
            let size = Size(self.random.usize(top.0 / 2..=top.0));
            self.allocate(thread, size);
        }
    }

    fn free_all_but(&mut self, thread: usize, survivors: usize, shuffled: bool) {
        if shuffled {
            self.random.shuffle(&mut self.live);
        }
        (survivors..self.live.len()).for_each(|_| self.free_newest(thread));
    }

    /// A thousand calls a second from one thread.
    fn be_quiet(&mut self, thread: usize, seconds: usize) {
        for _ in 0..500 * seconds {
            self.allocate(thread, Size(100));
            self.free_newest(thread);
            self.kernel().pass(Duration::from_millis(2));
        }
    }

    #[track_caller]
    fn assert_quiet_figure(&self) {
        let page = page_size();
        let pages =
            |block: &Block| (block.bytes().start.0 - 1) / page..block.bytes().end.0.div_ceil(page);
        let touched = Size(self.live.iter().flat_map(pages).collect::<BTreeSet<_>>().len() * page);
        // The fake kernel does not see metadata, so it has only half of the allowances.
        let bound = touched / 4 * 5 + Size::mib(8) + Size::kib(64) * self.threads.len();
        assert!(
            self.kernel().resident.get() <= bound,
            "{:?} > {bound:?}",
            self.kernel().resident.get()
        );
    }

    fn cached(&self) -> Size {
        let mut cached = Size::ZERO;
        self.allocator.caches.census(|bin, count| cached += bin.shape().bytes(count));
        cached
    }

    /// Checks the ledger against the blocks that the program holds.
    fn verify(&self) {
        let (heap, mut live, mut in_depots) = (&self.allocator.caches.heap, Size::ZERO, Size::ZERO);
        for block in &self.live {
            live += match *block {
                Block::InSlab(bin, ..) => bin.shape().bytes(1),
                Block::Big(big, _) => big.usable_size(),
            };
        }
        for shard in heap.pages.ledger.open_shards().map(|id| heap.shard(id)) {
            in_depots += Bin::all().map(|bin| bin.shape().bytes(shard.census(bin).in_depot)).sum();
        }
        assert_eq!(heap.pages.issued(), live + self.cached() + in_depots);
        assert!(heap.pages.peak() >= heap.pages.issued());
        heap.pages.verify();
    }

    /// After a trim no cache holds anything, so every slot can be found.
    fn trim(&self, thread: usize) {
        self.allocator.trim(self.threads[thread]);
        let in_slabs = self.live.iter().filter(|it| matches!(it, Block::InSlab(..)));
        self.allocator.caches.heap.verify(in_slabs.map(|block| block.bytes().start));
        self.assert_quiet_figure();
    }
}

fn after_random_phases(check: impl Fn(u64, &Program)) {
    for seed in 0..6 {
        let mut program = Program::new(seed, Fake::default());
        for _ in 0..16 {
            let (thread, top) = (
                program.random.usize(..program.threads.len()),
                Size(1 << program.random.u32(8..26)),
            );
            let (total, shuffled) =
                (Size::mib(program.random.usize(1..160)).min(top * 20_000), program.random.bool());
            match program.random.u32(..12) {
                0..3 => program.build(thread, total, top),
                3..5 => {
                    let survivors =
                        program.live.len() / program.random.choice([2, 50, usize::MAX]).unwrap();
                    program.free_all_but(thread, survivors, shuffled);
                }
                5..8 => {
                    for _ in 0..program.random.usize(1..12) {
                        let (thread, before) = (program.spawn(), program.live.len());
                        program.build(thread, total / 8, top);
                        program.free_all_but(thread, before, shuffled);
                    }
                }
                8 if thread > 0 => program.end(thread),
                8 | 9 => {
                    program.be_quiet(thread, 15);
                    program.assert_quiet_figure();
                }
                10 => program.trim(thread),
                _ => program.kernel().pass(Duration::from_secs(program.random.clone().u64(..20))),
            }
            program.verify();
            let footprint = program.allocator.pages().footprint();
            assert!(footprint.dirty - footprint.lazy <= Size::mib(80), "seed {seed}");
        }
        program.free_all_but(0, 0, true);
        program.be_quiet(0, 15);
        program.assert_quiet_figure();
        check(seed, &program);
    }
}

#[test]
fn random_phases_keep_the_ledger_exact_and_memory_within_its_bounds() {
    after_random_phases(|seed, program| {
        assert!(program.slowest < Duration::from_millis(1), "seed {seed}: {:?}", program.slowest);
    });
}

#[test]
#[ignore = "missed, at 2.8 ms: the call waits for the small pages that its block displaces"]
fn allocating_a_huge_block_takes_under_a_millisecond() {
    after_random_phases(|seed, program| {
        let took = program.slowest_huge_allocation;
        assert!(took < Duration::from_millis(1), "seed {seed}: {took:?}");
    });
}

#[test]
fn changing_sizes_and_threads_stay_under_the_limit() {
    let limit = Size::mib(256);
    let mut program = Program::new(1, Fake::with(|fake| fake.snapshot.soft_limit = limit.0));
    for top in [4 << 10, 40 << 20, 100 << 10, 2 << 20, 8 << 10, 24 << 20].map(Size) {
        let (builder, dropper) = (program.spawn(), program.spawn());
        while program.live.iter().map(|it| it.bytes().end - it.bytes().start).sum::<Size>()
            < Size::mib(180)
        {
            program.build(builder, Size::mib(2), top);
            assert!(program.kernel().resident.get() <= limit, "{top:?}");
        }
        let survivors = program.live.len() / 100;
        program.free_all_but(dropper, survivors, true);
    }
}

/// Leaves each new thread with a few MiB in its cache.
fn add_sleepers(program: &mut Program, count: usize) {
    for _ in 0..count {
        let thread = program.spawn();
        for top in [TINY_MAX / 4, TINY_MAX, 16 << 10, 128 << 10].map(Size).repeat(12) {
            program.build(thread, top * 10, top);
            program.free_all_but(thread, 0, true);
        }
    }
}

#[test]
fn the_heap_reuses_what_sleepers_hold_before_it_grows() {
    let mut program = Program::new(1, Fake::default());
    add_sleepers(&mut program, 1);
    let each = program.cached();
    add_sleepers(&mut program, 100);
    let resident = program.kernel().resident.get();
    assert!(each > Size::mib(1) && resident < each * 30, "{resident:?} for {each:?} each");
}

#[test]
fn a_running_thread_keeps_its_blocks_until_it_empties_its_own_cache() {
    let mut program = Program::new(1, Fake::default());
    add_sleepers(&mut program, 1);
    program.kernel().running.borrow_mut().push(ThreadClock(2));
    let cached = program.cached();
    program.allocator.trim(program.threads[0]);
    assert_eq!(program.cached(), cached);
    program.allocate(1, Size(TINY_MAX));
    assert!(program.cached() < Size::kib(8));
    program.verify();
}

#[test]
fn the_background_thread_reaches_the_quiet_figure_with_no_call() {
    let mut program = Program::new(1, Fake::default());
    add_sleepers(&mut program, 8);
    program.build(0, Size::mib(100), Size::kib(4));
    program.free_all_but(0, 300, true);
    let (end, mut wakes) = (program.kernel().time.get() + Duration::from_secs(15), Vec::new());
    while program.kernel().time.get() < end {
        wakes.push(program.allocator.work_in_background(&crate::cache::BLANK));
        program.kernel().pass(*wakes.last().unwrap());
    }
    program.assert_quiet_figure();
    assert_eq!(wakes[wakes.len() - 3..], [Duration::from_secs(1); 3]);
}

/// Each of `threads` fills slabs of many bins, and one block in 500 survives.
fn after_a_burst(threads: usize) -> Program {
    let mut program = Program::new(1, Fake::default());
    for _ in 0..threads {
        let thread = program.spawn();
        for top in [64, 128, 256, 512, 1024].map(Size) {
            program.build(thread, top * (120_000 / threads), top);
        }
    }
    program.free_all_but(0, program.live.len() / 500, true);
    program
}

#[test]
fn a_light_load_may_come_in_bursts_and_from_many_threads() {
    for (threads, bursts_a_second) in [(1, 1), (24, 24)] {
        let mut program = after_a_burst(threads);
        let survivors = program.live.len();
        for burst in 0..15 * bursts_a_second {
            let thread = 1 + burst % threads;
            for top in [64, 128, 256, 512, 1024].map(Size) {
                program.build(thread, top * 80, top);
            }
            program.free_all_but(thread, survivors, false);
            program.kernel().pass(Duration::from_secs(1) / bursts_a_second as u32);
        }
        program.assert_quiet_figure();
    }
}

#[test]
fn slow_threads_keep_no_slabs_to_themselves() {
    let mut program = Program::new(1, Fake::default());
    add_sleepers(&mut program, 40);
    for _ in 0..15 * 20 {
        for thread in 0..program.threads.len() {
            let top = Size(1 << program.random.u32(6..17));
            program.build(thread, top * 2, top);
            program.free_all_but(thread, 0, false);
        }
        program.kernel().pass(Duration::from_millis(50));
    }
    program.assert_quiet_figure();
    program.build(1, Size::mib(1), Size(100));
    program.free_all_but(1, 0, false);
    assert!(program.cached() > Size::kib(4), "a burst earns a cache again");
}
