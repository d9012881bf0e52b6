//! A run's one result. Whoever settles a ticket first wins, so nothing is delivered twice.
//!
//! A settled ticket tells the host that its pinned memory is its own again. So nothing begins to write there once the
//! ticket is settled, and the ticket is not settled while anything may be writing.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use super::keep_open::KeepOpen;
use super::layout::{ALIGNMENT, Layout};
use super::loan::{Loan, Places};
use super::staging::Outputs;
use crate::model::argument::Role;
use crate::model::error::{Error, Result, fail};
use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::lock::{Lock, rank};

pub struct Ticket {
    keep_open: Arc<KeepOpen>,
    pub layout: Arc<Layout>,
    /// That of its run in a local pool's schedule, once it has been admitted.
    pub number: AtomicU64,
    /// Which of the layout's spans are in the host's pinned memory. Empty if none is.
    pinned: Box<[bool]>,
    pub outcome: OnceLock<Result<Outputs>>,
    pub settled: Bell,
    pub cancelled_at: OnceLock<Time>,
    state: Lock<State, { rank::TICKET }>,
}

#[derive(Default)]
struct State {
    watches: Vec<u64>,
    lending: Option<Box<Lending>>,
}

struct Lending {
    loan: Loan,
    is_writing: bool,
    /// What the ticket is settled with when the writing ends.
    due: Option<Result<Outputs>>,
}

/// Keeps a ticket from being settled, while a GPU writes to its pinned outputs.
pub struct Writing(Arc<Ticket>);

impl Writing {
    /// For writing that is not known to have ended. The host must hear of that, even if it has cancelled the run.
    pub fn give_up(self, why: Error) {
        if let Some(lending) = &mut self.0.state.lock().lending {
            lending.due = Some(Err(why));
        }
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        let due = self.0.state.lock().lending.as_mut().and_then(|lending| {
            lending.is_writing = false;
            lending.due.take()
        });
        if let Some(outcome) = due {
            self.0.settle(outcome);
        }
    }
}

impl Ticket {
    pub fn new(keep_open: Arc<KeepOpen>, layout: Arc<Layout>) -> Self {
        Self {
            keep_open,
            layout,
            number: 0.into(),
            pinned: Box::default(),
            outcome: OnceLock::new(),
            settled: Bell::default(),
            cancelled_at: OnceLock::new(),
            state: Lock::default(),
        }
    }

    /// The same, for a run that has been lent these places.
    pub fn with_loan(self, places: &Places, loan: Loan) -> Self {
        let lending = Some(Box::new(Lending { loan, is_writing: false, due: None }));
        let pinned = places.iter().map(Option::is_some).collect();
        Self { pinned, state: State { lending, ..State::default() }.into(), ..self }
    }

    pub fn has_pinned_memory(&self) -> bool {
        !self.pinned.is_empty()
    }

    pub fn is_settled(&self) -> bool {
        self.outcome.get().is_some()
    }

    /// Its outcome without the outputs, once it has one.
    pub fn verdict(&self) -> Option<Result<()>> {
        self.outcome.get().map(|outcome| outcome.as_ref().map(drop).map_err(Clone::clone))
    }

    pub fn settle(&self, outcome: Result<Outputs>) {
        let mut state = self.state.lock();
        if let Some(lending) = state.lending.as_mut().filter(|lending| lending.is_writing) {
            lending.loan.wind_down();
            lending.due.get_or_insert(outcome);
            return;
        }
        state.lending = None;
        let _ = self.outcome.set(outcome);
        self.fire_if_settled(&mut state.watches);
        drop(state);
        self.settled.ring();
    }

    /// For a run that has pinned outputs. Gives `None` if it has been settled.
    pub fn begin_writing(self: &Arc<Self>) -> Option<Writing> {
        self.state.lock().lending.as_mut()?.is_writing = true;
        Some(Writing(self.clone()))
    }

    /// Takes all the outputs, as they lie in the layout. Copies the pinned ones to their places, unless it has been
    /// settled, and gives the rest.
    pub fn pass_on(&self, mut outputs: Vec<u8>) -> Outputs {
        if self.has_pinned_memory()
            && let Some(lending) = &self.state.lock().lending
        {
            lending.loan.fill(&mut outputs, &self.layout);
        }
        Outputs::Ordinary(outputs)
    }

    /// Where an output starts among those that the ticket keeps, and its size.
    pub fn span_of_output(&self, index: u32) -> Result<(u64, u64)> {
        let Layout { spans, first, start, .. } = &*self.layout;
        let role = Role::Output as usize;
        let outputs = first[role]..first[role + 1];
        let Some(at) = outputs.clone().nth(index as usize) else {
            fail!(InvalidArgument, "the run has {} outputs, so none at index {index}", outputs.len());
        };
        let is_pinned = |at: &usize| self.pinned.get(*at) == Some(&true);
        if is_pinned(&at) {
            fail!(InvalidArgument, "output {index} is in the pinned memory that the run was given; read it there");
        }
        let earlier = outputs.start..at.min(self.pinned.len());
        let skipped: u64 = earlier.filter(is_pinned).map(|at| spans[at].1.next_multiple_of(ALIGNMENT)).sum();
        Ok((spans[at].0 - start[role] - skipped, spans[at].1))
    }

    pub fn add_watch(&self, watch: u64) {
        let watches = &mut self.state.lock().watches;
        watches.push(watch);
        self.fire_if_settled(watches);
    }

    fn fire_if_settled(&self, watches: &mut Vec<u64>) {
        let Some(verdict) = self.verdict() else { return };
        for watch in watches.drain(..) {
            self.keep_open.0.push_paced(watch, verdict.clone(), self.layout.is_large());
        }
    }
}
