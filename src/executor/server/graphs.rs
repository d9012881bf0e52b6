//! The graphs that the host has recorded.
//!
//! The host has each launch of a graph follow the one before it. So whoever issues one has the graph to itself.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::engine::Executable;
use crate::model::error::{Result, error};
use crate::model::work::graph::Step;
use crate::os::lock::Lock;

/// By number. One is absent while it is in use.
#[derive(Default)]
pub struct Graphs(Lock<FxHashMap<u64, Box<Graph>>>);

pub struct Graph {
    pub steps: Vec<Step>,
    /// Once it has been captured.
    pub pieces: Vec<Piece>,
}

pub enum Piece {
    Captured(Captured),
    /// The index of a step that is issued anew at each launch, by the stream's caller.
    Issued(usize),
}

/// Steps in a row that are one graph in the driver.
pub struct Captured {
    pub executable: Executable,
    pub steps: Range<usize>,
    /// What its kernels are set to, if that is known.
    pub scalars: Option<Vec<u8>>,
}

impl Graphs {
    pub fn add(&self, number: u64, steps: &[u8]) -> Result<()> {
        let steps = postcard::from_bytes(steps).map_err(|why| error!(Internal, "a graph arrived damaged ({why})"))?;
        self.0.lock().insert(number, Box::new(Graph { steps, pieces: Vec::new() }));
        Ok(())
    }

    /// Whether a launch may block, and so is not for a feeder.
    pub fn may_block(&self, number: u64) -> bool {
        self.0.lock().get(&number).is_some_and(|graph| graph.pieces.iter().any(|it| matches!(it, Piece::Issued(_))))
    }

    pub fn with<T>(&self, number: u64, action: impl FnOnce(&mut Graph) -> Result<T>) -> Result<T> {
        let mut graph = self.0.lock().remove(&number).ok_or_else(|| error!(Internal, "a graph is missing"))?;
        let result = action(&mut graph);
        self.0.lock().insert(number, graph);
        result
    }

    /// Only forgets it, unless the context `is_alive`. Goes on after a failure, and gives the first.
    ///
    /// # Safety
    /// It is not launched again.
    pub unsafe fn destroy(&self, number: u64, is_alive: bool) -> Result<()> {
        let Some(graph) = self.0.lock().remove(&number).filter(|_| is_alive) else { return Ok(()) };
        let destroy = |piece| match piece {
            // SAFETY: the caller's contract.
            Piece::Captured(captured) => unsafe { captured.executable.destroy() },
            Piece::Issued(_) => Ok(()),
        };
        graph.pieces.into_iter().map(destroy).fold(Ok(()), Result::and)
    }
}

impl Captured {
    pub fn new(executable: Executable, steps: Range<usize>) -> Self {
        Self { executable, steps, scalars: None }
    }
}
