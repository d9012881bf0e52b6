//! A run of a job, with all that is needed to run it again after a loss.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::job::Job;
use super::ticket::{Layout, Ticket};
use super::values::Values;

pub struct Run {
    pub number: u64,
    pub job: Arc<Job>,
    pub ticket: Arc<Ticket>,
    pub layout: Arc<Layout>,
    /// As they lie in the layout.
    pub inputs: Vec<u8>,
    /// The scalars' bytes, and where each one starts and ends.
    pub scalars: (Vec<u8>, Vec<usize>),
    /// One for each step, or none.
    pub grids: Vec<[u32; 3]>,
    /// The pool's variables when it was submitted.
    pub values: Arc<Values>,
    /// The bytes that it counts for in the queue.
    pub charge: u64,
    pub is_suspect: bool,
    /// It did not fit beside the other members of a GPU, and so waits for them to hold nothing.
    pub needs_gpu: bool,
    /// It has been interrupted to get rid of a run that no one wanted.
    pub was_displaced: bool,
    /// It is in flight, and first in its batch.
    pub leads: bool,
    /// The losses that interrupted it.
    pub losses: Vec<Arc<Loss>>,
}

impl Run {
    pub fn losses_alone(&self) -> usize {
        self.losses.iter().filter(|loss| loss.was_alone).count()
    }
}

/// One loss of a member, shared by the runs that it interrupted.
pub struct Loss {
    pub member: usize,
    /// It interrupted only one run, which was in its stream.
    pub was_alone: bool,
    /// The member's count at the time. A later success excuses the loss.
    pub successes: u64,
    /// How many of the runs have yet to succeed on another GPU.
    pub uncleared: AtomicUsize,
}
