//! A run's one result. Whoever settles a ticket first wins, so nothing is delivered twice.

use std::sync::{Arc, OnceLock};

use super::keep_open::KeepOpen;
use super::layout::Layout;
use crate::model::error::Result;
use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::lock::{Lock, rank};

pub struct Ticket {
    keep_open: Arc<KeepOpen>,
    pub layout: Arc<Layout>,
    /// The outputs, as they lie in the layout.
    pub outcome: OnceLock<Result<Vec<u8>>>,
    pub settled: Bell,
    pub cancelled_at: OnceLock<Time>,
    watches: Lock<Vec<u64>, { rank::TICKET }>,
}

impl Ticket {
    pub fn new(keep_open: Arc<KeepOpen>, layout: Arc<Layout>) -> Self {
        Self {
            keep_open,
            layout,
            outcome: OnceLock::new(),
            settled: Bell::default(),
            cancelled_at: OnceLock::new(),
            watches: Lock::default(),
        }
    }

    pub fn is_settled(&self) -> bool {
        self.outcome.get().is_some()
    }

    /// Its outcome without the outputs, once it has one.
    pub fn verdict(&self) -> Option<Result<()>> {
        self.outcome.get().map(|outcome| outcome.as_ref().map(drop).map_err(Clone::clone))
    }

    pub fn settle(&self, outcome: Result<Vec<u8>>) {
        let _ = self.outcome.set(outcome);
        self.settled.ring();
        self.fire_if_settled(&mut self.watches.lock());
    }

    pub fn add_watch(&self, watch: u64) {
        let mut watches = self.watches.lock();
        watches.push(watch);
        self.fire_if_settled(&mut watches);
    }

    fn fire_if_settled(&self, watches: &mut Vec<u64>) {
        let Some(verdict) = self.verdict() else { return };
        for watch in watches.drain(..) {
            self.keep_open.0.push(watch, verdict.clone());
        }
    }
}
