//! A run of a job, with all that is needed to run it again after a loss.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::cargo::Cargo;
use super::checks::Checked;
use super::job::Job;
use super::layout::Layout;
use super::ticket::Ticket;
use super::values::Values;

pub struct Run {
    pub number: u64,
    pub job: Arc<Job>,
    pub ticket: Arc<Ticket>,
    pub layout: Arc<Layout>,
    pub cargo: Cargo,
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
    pub served: Option<Served>,
}

/// What a client's run has besides. It counts against its client's share, and not against the queue's limits.
pub struct Served {
    pub has_one_try: bool,
    /// Gets its losses when it leaves the pool, which may be under the pool's lock. If it has no result then, it is for
    /// the server to put in again.
    pub on_end: Box<dyn FnOnce(Vec<Arc<Loss>>) + Send>,
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(served) = self.served.take() {
            (served.on_end)(std::mem::take(&mut self.losses));
        }
    }
}

impl Run {
    pub fn new(job: Arc<Job>, checked: Checked, cargo: Cargo, ticket: Arc<Ticket>, values: Arc<Values>) -> Self {
        let Checked { layout, scalars, grids } = checked;
        Self {
            number: 0,
            job,
            ticket,
            layout,
            cargo,
            scalars,
            grids,
            values,
            charge: 0,
            is_suspect: false,
            needs_gpu: false,
            was_displaced: false,
            leads: false,
            losses: Vec::new(),
            served: None,
        }
    }

    pub fn losses_alone(&self) -> usize {
        self.losses.iter().filter(|loss| loss.was_alone).count()
    }
}

/// One loss of a member, shared by the runs that it interrupted.
pub struct Loss {
    pub member: usize,
    /// It interrupted only one run, which was in its stream or having its memory pinned.
    pub was_alone: bool,
    /// The member's count at the time. A later success excuses the loss.
    pub successes: u64,
    /// How many of the runs have yet to succeed on another GPU.
    pub uncleared: AtomicUsize,
}
