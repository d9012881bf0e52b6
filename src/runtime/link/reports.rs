//! Telling waits of the commands that have failed. The first wait that covers one reports it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::{Link, Stream};
use crate::executor::{KEPT_FAILURES, Queue};
use crate::model::command::{Command, Mark};
use crate::model::error::{Error, Result, lost};
use crate::os::lock;
use crate::runtime::wait::Poll;

/// So many destroyed streams keep their failures for waits on the device, which report one each.
const KEPT_STREAMS: usize = 16;

/// A stream's failures, and how far they have been told. Its events and waits keep this after the stream has gone.
#[derive(Default)]
pub(super) struct Account {
    /// `None` once the stream has gone, if no command in it failed.
    queue: Option<Arc<Queue>>,
    /// The failures of other streams' work that it waited for, with the positions after which and up to which it did.
    inherited: VecDeque<(Range<u64>, Error)>,
    /// How far waits have reported its failures, and how far other streams have taken them over.
    reported: u64,
    joined: u64,
    latest_event: u64,
}

/// The work in one stream that a wait covers.
#[derive(Clone)]
pub struct Covered {
    pub mark: Mark,
    /// A failure after this position counts even if another wait has reported it.
    since: u64,
    account: Arc<Mutex<Account>>,
}

/// A stream waits for an event of another. If the event's work fails, that is a failure of the stream too.
pub(super) struct Join {
    source: Covered,
    target: Covered,
}

impl Account {
    pub fn of(queue: Arc<Queue>) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { queue: Some(queue), ..Self::default() }))
    }

    fn between(&self, from: u64, to: u64) -> Option<Error> {
        let inherited = || self.inherited.iter().find(|(place, _)| from.max(place.start) < to.min(place.end));
        let own = self.queue.as_ref().and_then(|queue| queue.failures.between(from, to));
        own.or_else(|| Some(inherited()?.1.clone()))
    }

    fn inherit(&mut self, position: u64, error: Error) {
        self.inherited.push_back((position - 1..position, error));
        if self.inherited.len() as u64 > KEPT_FAILURES {
            self.inherited[1].0.start = self.inherited[0].0.start;
            self.inherited.pop_front();
        }
    }
}

impl Covered {
    fn has_unreported(&self) -> bool {
        let account = lock(&self.account);
        account.between(account.reported, self.mark.position).is_some()
    }

    fn own_failure(&self) -> Option<Error> {
        lock(&self.account).between(self.since, self.mark.position)
    }
}

impl Stream {
    fn up_to(&self, mark: Mark) -> Covered {
        Covered { mark, since: u64::MAX, account: self.account.clone() }
    }

    fn so_far(&self, number: u64) -> Covered {
        self.up_to(Mark { stream: number, position: self.writer.tail() })
    }
}

impl Link {
    /// The work so far in an open stream.
    pub fn cover(&mut self, number: u64) -> Covered {
        let mark = self.mark(number);
        self.streams[&number].up_to(mark)
    }

    /// All the work so far that is unfinished, or has a failure to report.
    pub fn cover_all(&mut self) -> Vec<Covered> {
        self.settle_joins();
        self.unreported.retain(Covered::has_unreported);
        let is_due = |&(&number, stream): &(&u64, &Stream)| {
            stream.writer.queue.done.get() < stream.writer.tail() || stream.so_far(number).has_unreported()
        };
        let due: Vec<u64> = self.streams.iter().filter(is_due).map(|(&number, _)| number).collect();
        let mut all = self.unreported.clone();
        all.extend(due.into_iter().map(|number| self.cover(number)));
        all
    }

    /// An event's own work begins after the stream's previous event, and after what waits have reported.
    pub fn cover_event(&mut self, number: u64) -> Covered {
        let Covered { mark, account, .. } = self.cover(number);
        let since = {
            let account = &mut *lock(&account);
            std::mem::replace(&mut account.latest_event, mark.position).max(account.reported)
        };
        Covered { mark, since, account }
    }

    /// Has the stream wait for an event's work, and take over what a wait on the event would report.
    pub fn join(&mut self, number: u64, mut source: Covered) -> Poll<()> {
        let told = {
            let account = lock(&source.account);
            account.reported.max(account.joined)
        };
        source.since = source.since.min(told);
        let has_finished = self.has_finished(source.mark);
        if has_finished || self.joins.len().is_power_of_two() {
            self.settle_joins();
        }
        if source.mark.stream == number || has_finished && source.own_failure().is_none() {
            return Poll::Ready(());
        }
        // The failure needs a position of its own, also if there is nothing to wait for.
        let tail = self.streams[&number].writer.tail();
        let mut pushed = self.push(number, &[source.mark], None);
        if matches!(pushed, Poll::Ready(())) && self.streams[&number].writer.tail() == tail {
            pushed = self.push(number, &[], Some(Command::Accept { to: 0, bytes: 0 }));
        }
        if let Poll::Ready(()) = pushed {
            lock(&source.account).joined = told.max(source.mark.position);
            self.joins.push(Join { source, target: self.streams[&number].so_far(number) });
        }
        pushed
    }

    /// Passes failures on through the joins that are over, oldest first.
    fn settle_joins(&mut self) {
        if self.joins.is_empty() {
            return;
        }
        // A stream may publish its progress later than one that waited for it.
        let mut passed = FxHashMap::default();
        let mut are_over = Vec::new();
        for Join { source, target } in self.joins.iter().rev() {
            let is_over = self.has_finished(target.mark)
                || passed.get(&target.mark.stream).is_some_and(|&position| position >= target.mark.position);
            if is_over {
                let position = passed.entry(source.mark.stream).or_insert(0);
                *position = source.mark.position.max(*position);
            }
            are_over.push(is_over);
        }
        for Join { source, target } in self.joins.extract_if(.., |_| are_over.pop() == Some(true)) {
            if let Some(error) = source.own_failure() {
                lock(&target.account).inherit(target.mark.position, error);
            }
        }
    }

    pub(super) fn close_account(&mut self, number: u64, stream: &Stream) {
        self.settle_joins();
        if stream.writer.queue.failures.latest() == 0 {
            lock(&stream.account).queue = None;
        }
        let all = stream.so_far(number);
        if all.has_unreported() {
            self.unreported.retain(Covered::has_unreported);
            self.unreported.push(all);
            self.unreported.truncate(KEPT_STREAMS);
        }
    }

    /// Whether the work has finished, and a wait has reported every failure in it.
    pub fn is_reported(&self, work: &Covered) -> bool {
        self.has_finished(work.mark) && !work.has_unreported()
    }

    /// Loses the device if the stream's progress cannot be true.
    pub fn check_progress(&self, number: u64) -> Result<()> {
        if self.streams.get(&number).is_some_and(|Stream { writer, .. }| writer.queue.done.get() > writer.tail()) {
            self.channel.lose(&lost("its executor reported the end of work that it was never given"));
            return self.channel.check();
        }
        Ok(())
    }

    /// Fails, once, if a command failed before a mark of an open stream, which has finished.
    pub fn check_failures(&mut self, mark: Mark) -> Result<()> {
        self.report(&[self.streams[&mark.stream].up_to(mark)])
    }

    /// Reports the first failure in work that has finished. Those of later streams are left for the next wait.
    pub fn report(&mut self, work: &[Covered]) -> Result<()> {
        self.settle_joins();
        for Covered { mark, since, account } in work {
            self.check_progress(mark.stream)?;
            let mut account = lock(account);
            let from = account.reported.min(*since);
            account.reported = account.reported.max(mark.position);
            if let Some(error) = account.between(from, mark.position) {
                return Err(error.after(format_args!("a command queued earlier failed: ")));
            }
        }
        Ok(())
    }
}
