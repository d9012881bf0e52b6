//! Writing the rest of a run's inputs, waiting for it, cancelling it, and reading its outputs.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::draft::Draft;
use crate::gate;
use crate::model::error::{Result, Status, error, fail};
use crate::model::id::Kind;
use crate::os::streaming::{prefetch, prefetch_for_writing};
use crate::os::thread;
use crate::pool::data::layout::LARGE_BYTES;
use crate::pool::data::ticket::Ticket;
use crate::pool::served::client::OpenRemote;
use crate::pool::state::OpenPool;
use crate::runtime::ops::{Deadline, extension};

/// What a ticket's handle stands for. Dropping it cancels the run.
pub struct TicketHandle {
    pub ticket: Arc<Ticket>,
    pub source: Source,
    /// Until its inputs are whole, except while a call is writing to it.
    draft: Cell<Option<Box<Draft>>>,
}

#[derive(Clone)]
pub enum Source {
    Run(Arc<OpenPool>),
    /// It cannot be cancelled, unless it is in parts and has not been ended.
    Write(Arc<OpenPool>),
    /// With the run's slot.
    Remote(Arc<OpenRemote>, u32),
}

impl Drop for TicketHandle {
    fn drop(&mut self) {
        if !self.ticket.is_settled() {
            self.cancel("its ticket was closed, or its instance was shut down");
        }
    }
}

impl Source {
    /// The id of its instance.
    fn owner(&self) -> u64 {
        match self {
            Self::Run(pool) | Self::Write(pool) => pool.owner,
            Self::Remote(remote, _) => remote.owner,
        }
    }
}

impl TicketHandle {
    pub(super) fn new(ticket: Arc<Ticket>, source: Source, draft: Option<Box<Draft>>) -> Self {
        Self { ticket, source, draft: draft.into() }
    }

    fn cancel(&self, why: &str) {
        let why = error!(Cancelled, "the run was cancelled: {why}");
        match &self.source {
            Source::Run(pool) => pool.cancel(&self.ticket, self.ticket.number.load(Relaxed), why),
            Source::Write(pool) => pool.update(|schedule| {
                if schedule.give_up_series(&self.ticket) {
                    self.ticket.settle(Err(error!(Cancelled, "the write in parts was given up before its end")));
                }
            }),
            Source::Remote(remote, slot) => remote.cancel(&self.ticket, *slot, why),
        }
        self.draft.take();
    }
}

/// Also gives the connection from which its result is still to be collected, if there is one.
fn ticket_of(id: u64) -> Result<(Arc<Ticket>, Option<Arc<OpenRemote>>)> {
    extension::look(id, Kind::Ticket, |TicketHandle { ticket, source, .. }: &TicketHandle| match source {
        Source::Remote(remote, _) if !ticket.is_settled() => (ticket.clone(), Some(remote.clone())),
        _ => (ticket.clone(), None),
    })
}

pub fn wait(id: u64, timeout_ms: u32) -> Result<()> {
    const WHAT: &str = "the run to finish";
    let (ticket, remote) = ticket_of(id)?;
    let deadline = Deadline::new(timeout_ms)?;
    let waited = match remote {
        Some(remote) => remote.wait(&deadline, WHAT, || ticket.verdict()),
        None => wait_for(&ticket, &deadline, WHAT),
    };
    match waited {
        // The thread's cancel flag gives this too. The host would take it for the run's, and use the memory again.
        Err(why) if why.status == Status::Cancelled && ticket.has_pinned_memory() => ticket
            .verdict()
            .unwrap_or_else(|| fail!(Timeout, "the wait was cancelled, but the run still has its pinned memory")),
        _ => waited,
    }
}

pub(super) fn wait_for(ticket: &Ticket, deadline: &Deadline, what: &str) -> Result<()> {
    thread::spin(thread::spin_time().min(deadline.at.remaining()), || ticket.is_settled());
    loop {
        let epoch = ticket.settled.epoch();
        if let Some(verdict) = ticket.verdict() {
            // Exit stops the members and so fails their runs, and is then the reason to give.
            return verdict.or_else(|why| gate::check().and(Err(why)));
        }
        deadline.sleep(&ticket.settled, epoch, what)?;
    }
}

pub fn cancel(id: u64) -> Result<()> {
    extension::look(id, Kind::Ticket, |handle: &TicketHandle| handle.cancel("cuhold_ticket_cancel was called"))
}

/// Adds the next bytes of an input that was left out when the run was begun. The last of all queue the run.
pub fn write(id: u64, index: u32, piece: &[u8]) -> Result<()> {
    let take = |handle: &TicketHandle| (handle.ticket.clone(), handle.draft.take());
    let (ticket, draft) = extension::look(id, Kind::Ticket, take)?;
    ticket.verdict().transpose()?;
    let Some(mut draft) = draft else {
        fail!(InvalidArgument, "the run has all its inputs, or another thread is writing one");
    };
    let written = draft.write(index, piece);
    let draft = draft.queue_if_whole().inspect_err(|why| ticket.settle(Err(why.clone())))?;
    extension::look(id, Kind::Ticket, |handle: &TicketHandle| {
        handle.draft.set(draft.filter(|_| !ticket.is_settled()))
    })?;
    written
}

/// Copies a range of an output.
///
/// # Safety
/// `to` is writable for `bytes` bytes, if the output has that many.
pub unsafe fn read(id: u64, index: u32, from: u64, bytes: u64, to: *mut u8) -> Result<()> {
    prefetch_for_writing(to, bytes as usize);
    let (ticket, remote) = ticket_of(id)?;
    if let Some(remote) = remote {
        remote.collect();
    }
    let (offset, size) = ticket.span_of_output(index)?;
    if from.checked_add(bytes).is_none_or(|end| end > size) {
        fail!(InvalidArgument, "{bytes} bytes at offset {from} are asked for, but output {index} has {size}");
    }
    let outcome =
        ticket.outcome.get().ok_or_else(|| error!(Timeout, "the run has not finished; wait for its ticket first"))?;
    let range = &outcome.as_ref().map_err(Clone::clone)?[(offset + from) as usize..][..bytes as usize];
    if bytes >= LARGE_BYTES {
        let owner = extension::look(id, Kind::Ticket, |handle: &TicketHandle| handle.source.owner())?;
        // SAFETY: as below.
        unsafe { extension::copy(owner, range.as_ptr(), to, range.len(), size) };
        return Ok(());
    }
    prefetch(range.as_ptr(), range.len());
    // SAFETY: the caller's contract, and the outputs are our own memory.
    unsafe { to.copy_from_nonoverlapping(range.as_ptr(), range.len()) };
    Ok(())
}
