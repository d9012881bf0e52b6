//! Batches: short runs that go through one stream, one after another, as one graph.
//!
//! The driver takes about 3 µs over a graph however small it is, and that bounds the rate of short runs. Only runs
//! that would otherwise wait for a stream are batched, so no fewer streams are busy.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::pool::data::job::{Job, Step, same};
use crate::pool::data::run::Run;

/// It is never empty.
pub type Batch = Vec<Run>;

pub const MAX_RUNS: usize = 4;
/// Of all a batch's buffers.
pub const MAX_BYTES: u64 = 64 << 10;
/// These keep a batch's launches well within one command.
const MAX_STEPS: usize = 16;
const MAX_PARAMETER_BYTES: usize = 1 << 10;
/// A run's result waits for the rest of its batch, so a job is batched only while its results come this soon.
const BRIEF: Duration = Duration::from_millis(10);

/// Notes how long a job's latest batch took.
pub fn note_time(job: &Job, taken: Duration) {
    // Only plain launches go into a graph.
    let suits =
        |step: &Step| !step.kernel.is_function && step.shape.is_plain() && step.parameters.len() <= MAX_PARAMETER_BYTES;
    let is_brief = taken < BRIEF && job.steps.len() <= MAX_STEPS && job.steps.iter().all(suits);
    // A write would take the line from the callers' cores.
    if job.is_brief.load(Relaxed) != is_brief {
        job.is_brief.store(is_brief, Relaxed);
    }
}

/// How many of the waiting runs the next stream should take, when the pool has `streams` and a member may take `most`,
/// up to the number `last`.
/// It is a power of two, because each size needs a graph of its own.
pub fn size(waiting: &VecDeque<Run>, streams: usize, most: usize, last: u64) -> usize {
    let share = waiting.len().div_ceil(streams).next_power_of_two().min(most);
    let Some(first) = waiting.front().filter(|run| share > 1 && run.job.is_brief.load(Relaxed)) else { return 1 };
    let is_alike = |run: &&Run| {
        run.number <= last
            && !run.is_suspect
            && Arc::ptr_eq(&run.job, &first.job)
            && Arc::ptr_eq(&run.values, &first.values)
            && run.layout.spans == first.layout.spans
            && same(&run.grids, &first.grids)
    };
    let fitting = (MAX_BYTES / first.layout.bytes.max(1)) as usize;
    1 << waiting.iter().take(share.min(fitting)).take_while(is_alike).count().max(1).ilog2()
}
