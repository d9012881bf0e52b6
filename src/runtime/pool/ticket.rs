//! A run's one result. Whoever settles a ticket first wins, so nothing is delivered twice.

use std::sync::{Arc, Mutex, OnceLock};

use super::run::Layout;
use super::{Handle, Lease, Notice, find};
use crate::gate;
use crate::model::argument::Role;
use crate::model::error::{Result, error, fail};
use crate::model::id::Kind;
use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::streaming::{prefetch, prefetch_for_writing};
use crate::os::{lock, thread};
use crate::runtime::wait::Deadline;

pub struct Ticket {
    pub(super) lease: Arc<Lease>,
    layout: Arc<Layout>,
    /// The outputs, as they lie in the layout.
    outcome: OnceLock<Result<Vec<u8>>>,
    settled: Bell,
    pub(super) cancelled_at: OnceLock<Time>,
    watches: Mutex<Vec<Arc<Notice>>>,
}

/// The host's interest in a run. Dropping it cancels the run.
pub struct Claim {
    pub(super) ticket: Arc<Ticket>,
    pub(super) number: u64,
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.ticket.is_settled() {
            self.ticket.cancel(self.number, "its ticket was closed, or its instance was shut down");
        }
    }
}

impl Ticket {
    pub(super) fn new(lease: Arc<Lease>, layout: Arc<Layout>) -> Self {
        let (outcome, settled, cancelled_at, watches) = Default::default();
        Self { lease, layout, outcome, settled, cancelled_at, watches }
    }

    pub(super) fn is_settled(&self) -> bool {
        self.outcome.get().is_some()
    }

    pub(super) fn settle(&self, outcome: Result<Vec<u8>>) {
        let _ = self.outcome.set(outcome);
        self.settled.ring();
        self.notify(None);
    }

    /// Adds a watch, and fires them all if the ticket is settled.
    pub(super) fn notify(&self, watch: Option<Arc<Notice>>) {
        let mut watches = lock(&self.watches);
        watches.extend(watch);
        if let Some(outcome) = self.outcome.get() {
            let result = || outcome.as_ref().map(drop).map_err(Clone::clone);
            watches.drain(..).for_each(|notice| self.lease.0.notices.push(notice, result()));
        }
    }

    fn cancel(&self, number: u64, why: &str) {
        self.cancelled_at.get_or_init(Time::now);
        self.settle(Err(error!(Cancelled, "the run was cancelled: {why}")));
        self.lease.0.update(|schedule| schedule.withdraw(number));
    }
}

pub(super) fn ticket_of(id: u64) -> Result<(Arc<Ticket>, u64)> {
    find(id, Kind::Ticket, |handle| match handle {
        Handle::Ticket(claim) => Some((claim.ticket.clone(), claim.number)),
        _ => None,
    })
}

pub fn wait(id: u64, timeout_ms: u32) -> Result<()> {
    let ((ticket, _), deadline) = (ticket_of(id)?, Deadline::new(timeout_ms)?);
    thread::spin(thread::spin_time().min(deadline.at.remaining()), || ticket.is_settled());
    loop {
        let turn = ticket.settled.ticket();
        if let Some(outcome) = ticket.outcome.get() {
            // Exit stops the members, and so fails their runs.
            return outcome.as_ref().map(drop).or_else(|why| gate::check().and(Err(why.clone())));
        }
        deadline.sleep(&ticket.settled, turn, "the run to finish")?;
    }
}

pub fn cancel(id: u64) -> Result<()> {
    ticket_of(id).map(|(ticket, number)| ticket.cancel(number, "cuhold_ticket_cancel was called"))
}

/// Copies a range of an output.
///
/// # Safety
/// `to` is writable for `bytes` bytes, if the output has that many.
pub unsafe fn read(id: u64, index: u32, from: u64, bytes: u64, to: *mut u8) -> Result<()> {
    prefetch_for_writing(to, bytes as usize);
    let (ticket, _) = ticket_of(id)?;
    let (Layout { spans, first, start, .. }, role) = (&*ticket.layout, Role::Output as usize);
    let spans = &spans[first[role]..first[role + 1]];
    let Some(&(offset, size)) = spans.get(index as usize) else {
        fail!(InvalidArgument, "the run has {} outputs, so none at index {index}", spans.len());
    };
    if from.checked_add(bytes).is_none_or(|end| end > size) {
        fail!(InvalidArgument, "{bytes} bytes at offset {from} are asked for, but output {index} has {size}");
    }
    let outcome =
        ticket.outcome.get().ok_or_else(|| error!(Timeout, "the run has not finished; wait for its ticket first"))?;
    let range = &outcome.as_ref().map_err(Clone::clone)?[(offset + from - start[role]) as usize..][..bytes as usize];
    prefetch(range.as_ptr(), range.len());
    // SAFETY: the caller's contract, and the outputs are our own memory.
    unsafe { to.copy_from_nonoverlapping(range.as_ptr(), range.len()) };
    Ok(())
}
