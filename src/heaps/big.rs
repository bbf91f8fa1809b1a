//! Which large and huge blocks are whose. A large one's descriptor says so. Huge ones have none,
//! and are few, so all heaps' are in one list.

use super::Heaps;
use super::record::{PrivateHeap, edit};
use crate::meta::pool::{self, POOL};
use crate::os::address::Size;
use crate::os::lock::{Lock, Recover};
use crate::pages::big::Big;
use crate::pages::{Host, segment::Unit};
use crate::slabs::slab::Slab;
use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, compiler_fence};

type Link = Cell<Option<&'static Node>>;

struct Node {
    next: Link,
    block: Big,
    heap: usize,
}

struct List(Link);

// SAFETY: the nodes are reached only through the list.
unsafe impl Send for List {}

impl Recover for List {
    /// It changes in one store.
    fn recover(&mut self) {}
}

impl List {
    fn nodes(&self) -> impl Iterator<Item = &Node> {
        core::iter::successors(self.0.get(), |node| node.next.get())
    }
}

/// The list's lock is taken after a keeper's.
pub(super) struct HugeBlocks {
    has_any: AtomicBool,
    list: Lock<List>,
}

/// Room in the list for one block.
pub struct Ticket(NonNull<Node>);

impl Ticket {
    pub fn new() -> Option<Self> {
        POOL.take(size_of::<Node>()).map(|chunk| Self(chunk.cast()))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // SAFETY: the chunk came from the pool, and is in no list.
        unsafe { pool::give(self.0.cast(), size_of::<Node>()) }
    }
}

impl HugeBlocks {
    pub const fn new() -> Self {
        Self { has_any: AtomicBool::new(false), list: Lock::new(List(Cell::new(None))) }
    }

    pub fn bytes_of(&self, heap: &PrivateHeap) -> Size {
        let list = self.list.lock();
        list.nodes().filter(|it| it.heap == heap.id()).map(|it| it.block.usable_size()).sum()
    }

    fn find(&self, is_it: impl Fn(&Node) -> bool) -> Option<(Big, usize)> {
        let list = self.has_any.load(Relaxed).then(|| self.list.lock())?;
        list.nodes().find(|node| is_it(node)).map(|node| (node.block, node.heap))
    }

    fn add(&self, ticket: Ticket, block: Big, heap: &PrivateHeap) {
        let (node, list) = (core::mem::ManuallyDrop::new(ticket).0, self.list.lock());
        self.has_any.store(true, Relaxed);
        // SAFETY: the chunk is the list's until `remove`.
        unsafe {
            node.write(Node { next: list.0.clone(), block, heap: heap.id() });
            compiler_fence(SeqCst);
            list.0.set(Some(node.as_ref()));
        }
    }

    fn remove(&self, block: Big) -> Option<Ticket> {
        let list = self.list.lock();
        let mut links = [&list.0].into_iter().chain(list.nodes().map(|node| &node.next));
        let link =
            links.find(|it| it.get().is_some_and(|it| it.block.address() == block.address()))?;
        let node = link.get()?;
        link.set(node.next.get());
        self.has_any.store(list.0.get().is_some(), Relaxed);
        Some(Ticket(node.into()))
    }
}

/// The ring knows a large block as it does a slab, by its first unit.
pub(super) fn list_large(heap: &PrivateHeap, unit: Unit) {
    edit(&heap.large, |ring| ring.push(Slab(unit)));
    heap.issued.add(Big::Large(unit).usable_size());
}

impl<H: Host> Heaps<'_, H> {
    /// The heap of a live block.
    ///
    /// # Safety
    /// That heap, if there is one, outlives the reference.
    #[inline]
    pub unsafe fn owner_of<'b>(&self, block: Big) -> Option<&'b PrivateHeap> {
        // SAFETY: the caller's promise.
        unsafe {
            match block {
                Big::Large(unit) => PrivateHeap::of(unit),
                Big::Huge(_) => {
                    let (_, heap) =
                        self.keepers.huge.find(|it| it.block.address() == block.address())?;
                    Some(&*(heap as *const PrivateHeap))
                }
            }
        }
    }

    /// Makes a block the heap's, for its allocating thread, which is of `shard`. A huge one needs a
    /// ticket, and this fails if there is no memory for that.
    pub fn adopt(
        &self,
        heap: &PrivateHeap,
        shard: usize,
        block: Big,
        ticket: Option<Ticket>,
    ) -> Option<()> {
        heap.has_had_big.set(true);
        if let Big::Large(unit) = block {
            let mut keeper = self.enter(heap, shard);
            keeper.held.big_bytes += block.usable_size();
            heap.claim(unit);
            compiler_fence(SeqCst);
            Slab(unit).set_keeper(Some(keeper.id));
            compiler_fence(SeqCst);
            list_large(heap, unit);
        } else {
            let (ticket, mut keeper) = (ticket.or_else(Ticket::new)?, self.enter(heap, shard));
            keeper.held.big_bytes += block.usable_size();
            self.keepers.huge.add(ticket, block, heap);
            heap.issued.add(block.usable_size());
        }
        Some(())
    }

    /// Makes a block of the heap an ordinary one, and returns its ticket if it had one.
    pub fn disown(&self, heap: &PrivateHeap, block: Big) -> Option<Ticket> {
        let mut keeper = self.keeper(heap.keeper());
        keeper.held.big_bytes = keeper.held.big_bytes.beyond(block.usable_size());
        heap.issued.subtract(block.usable_size());
        let Big::Large(unit) = block else {
            return self.keepers.huge.remove(block);
        };
        edit(&heap.large, |ring| ring.remove(Slab(unit)));
        compiler_fence(SeqCst);
        Slab(unit).set_keeper(None);
        unit.descriptor().heap.store(0, Relaxed);
        None
    }

    /// One of the big blocks of a heap that no other thread is using.
    #[inline]
    pub fn any_big(&self, heap: &PrivateHeap) -> Option<Big> {
        if !heap.has_had_big.get() {
            return None;
        }
        let large = {
            let _keeper = self.keeper(heap.keeper());
            heap.large.get().first()
        };
        let huge = || Some(self.keepers.huge.find(|it| it.heap == heap.id())?.0);
        let block = large.map(|Slab(unit)| Big::Large(unit)).or_else(huge);
        heap.has_had_big.set(block.is_some());
        block
    }
}
