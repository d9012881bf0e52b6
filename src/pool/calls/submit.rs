//! Making a run of a job. That of a local pool is checked here, on the caller's thread.

use std::sync::Arc;

use super::job::JobHandle;
use super::ticket::{Source, TicketHandle};
use crate::model::allocation::reserve;
use crate::model::argument::{Arguments, Role};
use crate::model::error::Result;
use crate::model::id::Kind;
use crate::os::streaming::{prefetch, prefetch_for_writing};
use crate::pool::data::job::Job;
use crate::pool::data::layout::{ALIGNMENT, Sizes};
use crate::pool::data::run::Run;
use crate::pool::data::ticket::Ticket;
use crate::pool::state::OpenPool;
use crate::runtime::ops::{Deadline, extension};

pub struct Submission<'a, A> {
    pub inputs: &'a [&'a [u8]],
    pub sizes: Sizes<'a>,
    pub scalars: A,
    pub grids: &'a [[u32; 3]],
}

pub fn submit<'a, A: Arguments<'a>>(id: u64, timeout_ms: u32, given: Submission<'a, A>) -> Result<u64> {
    for input in given.inputs {
        prefetch(input.as_ptr(), input.len());
    }
    let handle = JobHandle::of(id)?;
    let deadline = Deadline::new(timeout_ms)?;
    match handle {
        JobHandle::Local(pool, job) => submit_locally(pool, job, &deadline, given),
        JobHandle::Remote(remote, job) => {
            let (ticket, slot) =
                remote.submit(&job, given.inputs, given.sizes, given.grids, given.scalars, &deadline)?;
            extension::insert(remote.owner, Kind::Ticket, TicketHandle { ticket, source: Source::Remote(remote, slot) })
        }
    }
}

fn submit_locally<'a, A: Arguments<'a>>(
    pool: Arc<OpenPool>,
    job: Arc<Job>,
    deadline: &Deadline,
    given: Submission<'a, A>,
) -> Result<u64> {
    let checked = job.check(given.sizes, given.grids, given.scalars)?;
    let mut inputs = Vec::new();
    reserve(&mut inputs, checked.layout.bytes_of(Role::Input))?;
    prefetch_for_writing(inputs.as_ptr(), inputs.capacity());
    for input in given.inputs {
        inputs.extend_from_slice(input);
        inputs.resize(inputs.len().next_multiple_of(ALIGNMENT as usize), 0);
    }

    let ticket = Arc::new(Ticket::new(pool.keep_open.clone(), checked.layout.clone()));
    let mut unmade = Some((job, checked, inputs, ticket.clone()));
    let mut run = None;
    let number = pool.wait(deadline, "room in the pool's full queue", |schedule| {
        // The run takes the variables' values at the first try. One that is set while this call waits comes too late.
        if let Some((job, checked, inputs, ticket)) = unmade.take() {
            run = Some(Run::new(job, checked, inputs, ticket, schedule.variables.current.clone()));
        }
        match schedule.check() {
            Ok(()) => run.take_if(|_| schedule.has_room()).map(|run| Ok(schedule.admit(run))),
            Err(error) => Some(Err(error)),
        }
    })?;
    extension::insert(pool.owner, Kind::Ticket, TicketHandle { ticket, source: Source::Run(pool, number) })
}
