//! An arena's index of its segments: a tree that leads a search past those that cannot serve it.
//!
//! Each kind of search has a *lane*, and each node an upper bound on what its segment and its
//! subtree can give in that lane. A change that may help any search lifts the bounds, and a search
//! that fails lowers its own to the truth. The nodes lie in the segments, so the tree never
//! allocates.

use super::segment::Segment;
use core::cell::Cell;

pub const LANES: usize = 32;
const OPEN: [u16; LANES] = [u16::MAX; LANES];

#[derive(Default)]
pub struct Node {
    own: Cell<[u16; LANES]>,
    below: Cell<[u16; LANES]>,
    /// No bound in `below` has been lowered, and so none above it either.
    is_open: Cell<bool>,
    parent: Cell<Option<Segment>>,
    children: Cell<[Option<Segment>; 2]>,
}

#[derive(Clone, Copy)]
pub struct Query {
    pub lane: usize,
    pub least: usize,
    /// Start at the segment that other searches come to last.
    pub backwards: bool,
}

pub struct Index {
    root: Option<Segment>,
    len: usize,
}

impl Index {
    pub const EMPTY: Self = Self { root: None, len: 0 };

    /// The tree is complete: the bits of a node's number spell the way to it.
    pub fn insert(&mut self, segment: Segment) {
        self.len += 1;
        let child =
            |parent: Segment, bit: u32| parent.head().node.children.get()[self.len >> bit & 1];
        let parent = self.root.and_then(|root| (1..self.len.ilog2()).rev().try_fold(root, child));
        let node = &segment.head().node;
        node.parent.set(parent);
        node.children.set([None; 2]);
        node.is_open.set(false);
        match parent {
            Some(it) => {
                it.head().node.children.as_array_of_cells()[self.len & 1].set(Some(segment))
            }
            None => self.root = Some(segment),
        }
        self.reopen(segment);
    }

    /// Called when the segment may have more to give.
    #[inline]
    pub fn reopen(&mut self, segment: Segment) {
        segment.head().node.own.set(OPEN);
        let mut next = Some(segment);
        while let Some(node) = next.map(|segment| &segment.head().node)
            && !node.is_open.replace(true)
        {
            node.below.set(OPEN);
            next = node.parent.get();
        }
    }

    /// The first success of `probe`, whose error is the most that its segment has in the lane.
    #[inline]
    pub fn find<T>(
        &mut self,
        query: Query,
        mut probe: impl FnMut(Segment) -> Result<T, usize>,
    ) -> Option<T> {
        search(self.root?, query, &mut probe)
    }
}

fn bound(bounds: &Cell<[u16; LANES]>, query: Query) -> &Cell<u16> {
    &bounds.as_array_of_cells()[query.lane]
}

fn search<T>(
    segment: Segment,
    query: Query,
    probe: &mut impl FnMut(Segment) -> Result<T, usize>,
) -> Option<T> {
    let node = &segment.head().node;
    let (own, below) = (bound(&node.own, query), bound(&node.below, query));
    if usize::from(below.get()) < query.least {
        return None;
    }
    let mut most = 0;
    for step in 0..3 {
        let side = if query.backwards { 2 - step } else { step };
        if side == 0 {
            if usize::from(own.get()) >= query.least {
                match probe(segment) {
                    Ok(found) => return Some(found),
                    Err(longest) => own.set(longest as u16),
                }
            }
            most = most.max(own.get());
        } else if let Some(child) = node.children.get()[side - 1] {
            if let found @ Some(_) = search(child, query, probe) {
                return found;
            }
            most = most.max(bound(&child.head().node.below, query).get());
        }
    }
    below.set(most);
    node.is_open.set(node.is_open.get() && most == u16::MAX);
    None
}
