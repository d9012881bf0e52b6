//! The work that a wait or an event covers, and the log of its stream's failures.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::executor::{KEPT_FAILURES, Queue};
use crate::model::error::Error;
use crate::model::work::command::Mark;
use crate::os::lock::Lock;

/// A stream's failures, and how far waits have reported them. Its events and waits keep this after the stream has gone.
#[derive(Default)]
pub struct FailureLog {
    /// `None` once the stream has gone, if no command in it failed.
    pub queue: Option<Arc<Queue>>,
    /// Failures that it took over by waiting for other streams' events, each with the range of its own positions.
    pub inherited: VecDeque<(Range<u64>, Error)>,
    /// How far waits have reported its failures, and how far other streams have taken them over.
    pub reported: u64,
    pub joined: u64,
    /// The position of its latest event.
    pub latest_event: u64,
    /// How far the stream had come when it went. That is short of its end only after a loss.
    pub ended_at: Option<u64>,
}

/// The work in one stream that a wait covers.
#[derive(Clone)]
pub struct Covered {
    pub mark: Mark,
    /// A failure after this position counts even if another wait has reported it.
    pub since: u64,
    pub log: Arc<Lock<FailureLog>>,
}

impl FailureLog {
    pub fn of(queue: Arc<Queue>) -> Arc<Lock<Self>> {
        Arc::new(Lock::new(Self { queue: Some(queue), ..Self::default() }))
    }

    /// The first failure after the position `from`, and up to `to`.
    pub fn between(&self, from: u64, to: u64) -> Option<Error> {
        let inherited = || self.inherited.iter().find(|(place, _)| from.max(place.start) < to.min(place.end));
        let own = self.queue.as_ref().and_then(|queue| queue.failures.between(from, to));
        own.or_else(|| Some(inherited()?.1.clone()))
    }

    /// When there are too many, the two oldest become one.
    pub fn inherit(&mut self, position: u64, error: Error) {
        self.inherited.push_back((position - 1..position, error));
        if self.inherited.len() as u64 > KEPT_FAILURES {
            self.inherited[1].0.start = self.inherited[0].0.start;
            self.inherited.pop_front();
        }
    }
}

impl Covered {
    pub fn has_unreported(&self) -> bool {
        let log = self.log.lock();
        log.between(log.reported, self.mark.position).is_some()
    }

    pub fn own_failure(&self) -> Option<Error> {
        self.log.lock().between(self.since, self.mark.position)
    }

    /// The same, and no wait reports it again. An earlier failure that is still to be reported is left for one.
    pub fn take_own_failure(&self) -> Option<Error> {
        let failure = self.own_failure()?;
        let mut log = self.log.lock();
        if log.between(log.reported, self.since).is_none() {
            log.reported = log.reported.max(self.mark.position);
        }
        Some(failure)
    }
}
