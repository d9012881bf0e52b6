//! A graph, and the script that it is made from.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::uses::Uses;
use crate::model::argument::Role;
use crate::model::argument::uses::Use;
use crate::model::kernel::Kernel;
use crate::model::kernel::element::Element;
use crate::model::kernel::parameter::Access;
use crate::model::kernel::shape::Shape;
use crate::model::work::command::{Command, Mark};

/// What stands in for a stream while a graph is recorded. It needs all that its script does.
pub struct Recorder {
    pub number: u64,
    pub device: u64,
    pub is_durable: bool,
    pub script: Script,
    /// By handle, the index of each of the script's needs.
    pub known: FxHashMap<u64, usize>,
}

/// The calls that were recorded. They name handles by their index in `needs`, so that twins can take their places.
#[derive(Clone, Default)]
pub struct Script {
    pub calls: Vec<Recorded>,
    pub needs: Vec<Need>,
    pub interface: Interface,
}

#[derive(Clone)]
pub enum Recorded {
    Code(Code),
    /// Or a fill. A durable graph has none, so these hold addresses.
    Copy(Command<'static>),
}

/// A launch of a kernel, or a call of a function.
#[derive(Clone)]
pub struct Code {
    pub code: usize,
    /// Only a kernel has one.
    pub shape: Option<Shape>,
    pub argument_count: usize,
    pub parameters: Vec<u8>,
    pub pointers: Vec<u8>,
    /// What is still to be filled in, at each offset.
    pub gaps: Vec<(usize, Filler)>,
}

#[derive(Clone, Copy)]
pub enum Filler {
    /// With an offset in it, or the index of a view's word.
    Need(usize, u64, Access),
    Own(Role, usize),
    Scalar(usize),
}

/// A handle that a graph keeps alive, and what each launch does with it.
#[derive(Clone)]
pub struct Need {
    pub id: u64,
    /// For a kernel or a function that is given it.
    pub access: Access,
    /// The part that it uses, and the part that its copies and fills write. Either may be empty.
    pub used: Range<u64>,
    pub copied: Range<u64>,
    /// The first pointer to a known type that gets what the buffer held before the launch.
    pub typed: Option<Typed>,
}

/// A parameter of a kernel or a function, by its offset.
#[derive(Clone)]
pub struct Taker(pub Kernel, pub usize);

#[derive(Clone)]
pub struct Typed {
    pub wanted: Element,
    pub taker: Taker,
}

/// What each launch is given, and the graph's own buffers.
#[derive(Clone, Default)]
pub struct Interface {
    /// Of its inputs, outputs and scratch buffers.
    pub sizes: [Vec<u64>; 3],
    /// For each input, as for a need.
    pub typed: Vec<Option<Typed>>,
    /// For each scalar, the different parameters that take it.
    pub scalars: Vec<Vec<Taker>>,
}

pub struct Graph {
    pub number: u64,
    pub needs: Arc<[Need]>,
    /// So many of those, the first, are its script's. The rest are what its objects and views need.
    pub given: usize,
    /// Handles that it only keeps alive: its own buffers, and the stream that its functions were captured on.
    pub kept: Vec<u64>,
    pub interface: Interface,
    /// Of its own inputs, outputs and scratch buffers.
    pub addresses: [Vec<u64>; 3],
    /// The end of its latest launch, which the next follows.
    pub latest: Cell<Mark>,
    pub uses: Uses,
}

impl Graph {
    pub fn held(&self) -> impl Iterator<Item = u64> {
        self.needs.iter().map(|need| need.id).chain(self.kept.iter().copied())
    }
}

impl Need {
    pub fn new(id: u64) -> Self {
        Self { id, access: Access::Read, used: 0..0, copied: 0..0, typed: None }
    }

    /// For a kernel or a function.
    pub fn given(id: u64, access: Access) -> Self {
        Self { access, used: 0..u64::MAX, ..Self::new(id) }
    }

    /// For one end of a copy, or a fill.
    pub fn in_copy(id: u64, range: Range<u64>, is_written: bool) -> Self {
        Self { copied: if is_written { range.clone() } else { 0..0 }, used: range, ..Self::new(id) }
    }

    /// Takes in a later use of the same handle.
    pub fn add(&mut self, later: Self) {
        let hull = |a: &Range<u64>, b: Range<u64>| match (a.is_empty(), b.is_empty()) {
            (true, _) => b,
            (_, true) => a.clone(),
            _ => a.start.min(b.start)..a.end.max(b.end),
        };
        if self.typed.is_none() && self.copied.is_empty() {
            self.typed = later.typed;
        }
        self.access = self.access.max(later.access);
        self.used = hull(&self.used, later.used);
        self.copied = hull(&self.copied, later.copied);
    }
}

impl Taker {
    pub fn as_use(&self) -> Use<'_> {
        Use::new(&self.0, self.1)
    }
}

impl Interface {
    /// Where each scalar lies among the bytes of a launch's.
    pub fn scalar_ranges(&self) -> Vec<Range<usize>> {
        let mut end = 0;
        let range = |takers: &Vec<Taker>| {
            let start = end;
            end += takers.first().map_or(0, |taker| taker.as_use().bytes());
            start..end
        };
        self.scalars.iter().map(range).collect()
    }
}
