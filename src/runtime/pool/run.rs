//! Making a run of a job. Everything is checked here, on the caller's thread.

use std::sync::Arc;

use super::Handle;
use super::job::{Job, in_step, job_of};
use super::seat::Loss;
use super::ticket::{Claim, Ticket};
use super::variable::Values;
use crate::model::argument::{Arguments, Role};
use crate::model::error::{Bytes, Result, fail};
use crate::model::room::reserve;
use crate::model::shape::Shape;
use crate::model::uses::{Use, put_scalar};
use crate::os::streaming::{prefetch, prefetch_for_writing};
use crate::runtime::wait::Deadline;

/// As the driver aligns an allocation.
const ALIGNMENT: u64 = 256;

pub struct Submission<'a, A> {
    pub inputs: &'a [&'a [u8]],
    pub output_bytes: &'a [u64],
    pub scratch_bytes: &'a [u64],
    pub scalars: A,
    pub grids: &'a [[u32; 3]],
}

/// Where a run's buffers lie in one allocation: inputs, then outputs, then scratch.
pub(super) struct Layout {
    /// Each buffer's offset and size.
    pub spans: Vec<(u64, u64)>,
    /// The index in `spans`, and the offset, at which each role starts.
    pub first: [usize; 3],
    pub start: [u64; 3],
    pub bytes: u64,
}

pub struct Run {
    pub(super) number: u64,
    pub(super) job: Arc<Job>,
    pub(super) ticket: Arc<Ticket>,
    pub(super) layout: Arc<Layout>,
    /// As they lie in the layout.
    pub(super) inputs: Vec<u8>,
    /// The scalars' bytes, and where each one starts and ends.
    pub(super) scalars: (Vec<u8>, Vec<usize>),
    /// One for each step, or none.
    pub(super) grids: Vec<[u32; 3]>,
    /// The pool's variables when it was submitted.
    pub(super) values: Arc<Values>,
    /// The bytes that it counts for in the queue.
    pub(super) charge: u64,
    pub(super) is_suspect: bool,
    /// It did not fit beside the other members of a GPU, and so waits for them to hold nothing.
    pub(super) needs_gpu: bool,
    /// It has been interrupted to get rid of a run that no one wanted.
    pub(super) was_displaced: bool,
    /// It is in flight, and first in its batch.
    pub(super) leads: bool,
    /// The losses that interrupted it.
    pub(super) losses: Vec<Arc<Loss>>,
}

impl Run {
    pub(super) fn losses_alone(&self) -> usize {
        self.losses.iter().filter(|loss| loss.was_alone).count()
    }
}

impl Job {
    fn lay_out<A>(&self, given: &Submission<'_, A>) -> Result<Layout> {
        let mut layout = Layout { spans: Vec::new(), first: [0; 3], start: [0; 3], bytes: 0 };
        let inputs = &mut given.inputs.iter().map(|input| input.len() as u64);
        let roles: [(&str, &mut dyn ExactSizeIterator<Item = u64>); 3] = [
            ("inputs", inputs),
            ("outputs", &mut given.output_bytes.iter().copied()),
            ("scratch buffers", &mut given.scratch_bytes.iter().copied()),
        ];
        for (role, (noun, sizes)) in roles.into_iter().enumerate() {
            if sizes.len() != self.counts[role] {
                fail!(InvalidArgument, "the job has {} {noun}, but the run has {}", self.counts[role], sizes.len());
            }
            (layout.first[role], layout.start[role]) = (layout.spans.len(), layout.bytes);
            for bytes in sizes {
                if bytes > self.device.memory_bytes.saturating_sub(layout.bytes).min(1 << 60) {
                    fail!(
                        OutOfMemory,
                        "the run's buffers need more than the GPU's {}",
                        Bytes(self.device.memory_bytes)
                    );
                }
                layout.spans.push((layout.bytes, bytes));
                layout.bytes += bytes.next_multiple_of(ALIGNMENT);
            }
        }
        Ok(layout)
    }

    fn pack<'a>(&self, scalars: impl Arguments<'a>) -> Result<(Vec<u8>, Vec<usize>)> {
        if scalars.len() != self.scalars.len() {
            fail!(InvalidArgument, "the job has {} scalars, but the run has {}", self.scalars.len(), scalars.len());
        }
        let (mut bytes, mut bounds) = (Vec::new(), Vec::from_iter((scalars.len() > 0).then_some(0)));
        for (index, (scalar, uses)) in scalars.zip(&self.scalars).enumerate() {
            let uses = uses.iter().map(|&(step, at)| Use::new(&self.steps[step].kernel, at));
            put_scalar(scalar, uses, &mut bytes).map_err(|why| why.after(format_args!("scalar {index}")))?;
            bounds.push(bytes.len());
        }
        Ok((bytes, bounds))
    }
}

pub fn submit<'a, A: Arguments<'a>>(id: u64, timeout_ms: u32, given: Submission<'a, A>) -> Result<u64> {
    given.inputs.iter().for_each(|input| prefetch(input.as_ptr(), input.len()));
    let job = job_of(id)?;
    let (lease, deadline) = (job.lease.clone(), Deadline::new(timeout_ms)?);
    if ![0, job.steps.len()].contains(&given.grids.len()) {
        fail!(InvalidArgument, "the job has {} steps, but the run has {} grids", job.steps.len(), given.grids.len());
    }
    for (index, (step, &grid)) in job.steps.iter().zip(given.grids).enumerate() {
        Shape { grid, ..step.shape }.check(&step.kernel, &job.device).map_err(in_step(index))?;
    }
    let layout = Arc::new(job.lay_out(&given)?);
    let (scalars, mut inputs) = (job.pack(given.scalars)?, Vec::new());
    reserve(&mut inputs, layout.start[Role::Output as usize])?;
    prefetch_for_writing(inputs.as_ptr(), inputs.capacity());
    for input in given.inputs {
        inputs.extend_from_slice(input);
        inputs.resize(inputs.len().next_multiple_of(ALIGNMENT as usize), 0);
    }

    let ticket = Arc::new(Ticket::new(lease.clone(), layout.clone()));
    let (grids, (number, charge, is_suspect, needs_gpu, was_displaced, leads, losses)) =
        (given.grids.to_vec(), Default::default());
    let claimed = ticket.clone();
    let mut make = Some(move |values| Run {
        number,
        job,
        ticket,
        layout,
        inputs,
        scalars,
        grids,
        values,
        charge,
        is_suspect,
        needs_gpu,
        was_displaced,
        leads,
        losses,
    });
    let mut run = None;
    let number = lease.0.wait(&deadline, "room in the pool's full queue", |schedule| {
        // A variable that is set while this call waits for room comes too late for the run.
        if let Some(make) = make.take() {
            run = Some(make(schedule.variables.current.clone()));
        }
        match schedule.check() {
            Ok(()) => run.take_if(|_| schedule.has_room()).map(|run| Ok(schedule.admit(run))),
            Err(error) => Some(Err(error)),
        }
    })?;
    lease.0.insert(Handle::Ticket(Claim { ticket: claimed, number }))
}
