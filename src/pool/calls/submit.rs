//! Making a run of a job. That of a local pool is checked here, on the caller's thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::draft::{self, Draft};
use super::job::JobHandle;
use super::pinned;
use super::ticket::{Source, TicketHandle};
use crate::model::allocation::reserve;
use crate::model::argument::{Arguments, Role};
use crate::model::error::Result;
use crate::model::id::Kind;
use crate::os::streaming::{prefetch, prefetch_for_writing};
use crate::pool::data::cargo::Cargo;
use crate::pool::data::checks::Checked;
use crate::pool::data::job::Job;
use crate::pool::data::layout::{ALIGNMENT, LARGE_BYTES, Layout, Sizes};
use crate::pool::data::loan::{Loan, Places};
use crate::pool::data::run::Run;
use crate::pool::data::ticket::Ticket;
use crate::pool::data::values::Values;
use crate::pool::schedule::Schedule;
use crate::pool::served::client::{OpenRemote, RemoteJob};
use crate::pool::state::{Member, OpenPool};
use crate::runtime::ops::{Deadline, Place, extension};

const ROOM: &str = "room in the pool's full queue";
const LAST_WRITE: &str = "a cancelled run to finish writing to the pinned memory";

pub struct Submission<'a, A> {
    /// One that is pinned, or is to come in pieces, is empty.
    pub inputs: &'a [&'a [u8]],
    pub sizes: Sizes<'a>,
    /// For the inputs and for the outputs: none, or else for each a pinned buffer or 0.
    pub pinned: [&'a [Place]; 2],
    pub scalars: A,
    pub grids: &'a [[u32; 3]],
    /// The caller is an event loop, and makes large copies in pieces.
    pub is_in_pieces: bool,
}

pub fn submit<'a, A: Arguments<'a>>(id: u64, timeout_ms: u32, given: Submission<'a, A>) -> Result<u64> {
    for input in given.inputs {
        prefetch(input.as_ptr(), input.len());
    }
    let handle = JobHandle::of(id)?;
    let deadline = Deadline::new(timeout_ms)?;
    match handle {
        JobHandle::Local(pool, job) => submit_locally(pool, job, &deadline, given),
        JobHandle::Remote(remote, job) => submit_remotely(remote, &job, &deadline, given),
    }
}

fn submit_locally<'a, A: Arguments<'a>>(
    pool: Arc<OpenPool>,
    job: Arc<Job>,
    deadline: &Deadline,
    given: Submission<'a, A>,
) -> Result<u64> {
    let checked = job.check(given.sizes, given.grids, given.scalars)?;
    let layout = &*checked.layout;
    let places = pinned::find(Some(&pool.pool), given.pinned, given.sizes)?;
    let mut ticket = Ticket::new(pool.keep_open.clone(), checked.layout.clone());
    if !places.is_empty() {
        ticket =
            ticket.with_loan(&places, pool.wait(deadline, LAST_WRITE, |_| Loan::take(&places, layout).transpose())?);
    }
    let ticket = Arc::new(ticket);
    let mut draft = None;
    if places.is_empty() && !given.is_in_pieces && !layout.is_large() {
        let cargo = Cargo::Small(lay_out(given.inputs, layout)?);
        admit(&pool, deadline, (job, checked, cargo, ticket.clone()), None)?;
    } else {
        // There is no copy to waste if the queue is full.
        let mut values = None;
        pool.wait(deadline, ROOM, |schedule| {
            values.get_or_insert_with(|| schedule.variables.current.clone());
            schedule.check().map(|()| schedule.has_room().then_some(())).transpose()
        })?;
        let (cargo, targets) = Cargo::unfilled(layout, &places, &pool.staging)?;
        // SAFETY: the cargo has the targets. The inputs are as a submission's are, and the places have been checked.
        let missing = unsafe { draft::fill(pool.owner, &targets, (given.inputs, given.sizes[0]), &places) };
        let parts = (job, checked, cargo, ticket.clone());
        if given.is_in_pieces {
            // The members free the staging again, even if this run is given up.
            pool.members.iter().for_each(Member::wake);
            let shared = pool.clone();
            let queue = move || {
                shared.update(|schedule| schedule.check().map(|()| enter(schedule, make(schedule, parts, None))))
            };
            // SAFETY: `queue` has the cargo.
            draft = unsafe { Draft::new(pool.owner, missing, queue) }?;
        } else {
            admit(&pool, deadline, parts, values)?;
        }
    }
    extension::insert(pool.owner, Kind::Ticket, TicketHandle::new(ticket, Source::Run(pool), draft))
}

fn lay_out(inputs: &[&[u8]], layout: &Layout) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    reserve(&mut all, layout.bytes_of(Role::Input))?;
    prefetch_for_writing(all.as_ptr(), all.capacity());
    for input in inputs {
        all.extend_from_slice(input);
        all.resize(all.len().next_multiple_of(ALIGNMENT as usize), 0);
    }
    Ok(all)
}

type Parts = (Arc<Job>, Checked, Cargo, Arc<Ticket>);

fn make(schedule: &Schedule, (job, checked, cargo, ticket): Parts, values: Option<Arc<Values>>) -> Run {
    Run::new(job, checked, cargo, ticket, values.unwrap_or_else(|| schedule.variables.current.clone()))
}

fn enter(schedule: &mut Schedule, run: Run) {
    run.ticket.number.store(schedule.next_number(), Relaxed);
    schedule.admit(run);
}

/// Waits for room. Unless it has `values`, the run takes the variables' at the first try: one that is set while this
/// call waits comes too late.
fn admit(pool: &OpenPool, deadline: &Deadline, parts: Parts, values: Option<Arc<Values>>) -> Result<()> {
    let mut unmade = Some((parts, values));
    let mut run = None;
    pool.wait(deadline, ROOM, |schedule| {
        if let Some((parts, values)) = unmade.take() {
            run = Some(make(schedule, parts, values));
        }
        schedule.check().map(|()| run.take_if(|_| schedule.has_room()).map(|run| enter(schedule, run))).transpose()
    })
}

/// What is wrong with the run beyond its size and its pinned memory is for the owner to say.
fn submit_remotely<'a, A: Arguments<'a>>(
    remote: Arc<OpenRemote>,
    job: &RemoteJob,
    deadline: &Deadline,
    given: Submission<'a, A>,
) -> Result<u64> {
    let (mut ticket, request) = remote.prepare(job, given.sizes, given.grids, given.scalars)?;
    let places: Places = pinned::find(None, given.pinned, given.sizes)?;
    if !places.is_empty() {
        let loan = remote.wait(deadline, LAST_WRITE, || Loan::take(&places, &ticket.layout).transpose())?;
        ticket = ticket.with_loan(&places, loan);
    }
    let ticket = Arc::new(ticket);
    let leaves_outputs = given.is_in_pieces && places.is_empty() && ticket.layout.bytes_of(Role::Output) >= LARGE_BYTES;
    let reservation = remote.reserve(&ticket, &request, leaves_outputs, deadline)?;
    let slot = reservation.slot;
    let targets = reservation.targets(&ticket.layout.spans[..given.inputs.len()]);
    // SAFETY: the reservation has the targets. The inputs are as a submission's are, and the places have been checked.
    let draft = unsafe {
        let missing = draft::fill(remote.owner, &targets, (given.inputs, given.sizes[0]), &places);
        Draft::new(remote.owner, missing, move || {
            reservation.order();
            Ok(())
        })?
    };
    extension::insert(remote.owner, Kind::Ticket, TicketHandle::new(ticket, Source::Remote(remote, slot), draft))
}
