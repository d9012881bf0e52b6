//! Reporting the commands that have failed. The first wait that covers one reports it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Link;
use super::streams::Stream;
use super::wait::Poll;
use crate::model::error::{Result, lost};
use crate::model::work::command::{Command, Mark};
use crate::runtime::handles::covered::Covered;
use crate::runtime::handles::pinned::{Teller, Written};

/// So many destroyed streams keep their failures for waits on the device, which report one each.
const KEPT_STREAMS: usize = 16;

/// A stream waits for an event of another. If the event's work fails, that is a failure of the stream too.
pub(super) struct Join {
    source: Covered,
    target: Covered,
}

impl Stream {
    fn up_to(&self, mark: Mark) -> Covered {
        Covered { mark, since: u64::MAX, log: self.log.clone() }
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
        let Covered { mark, log, .. } = self.cover(number);
        let mut locked = log.lock();
        let since = locked.latest_event.max(locked.reported);
        locked.latest_event = mark.position;
        drop(locked);
        Covered { mark, since, log }
    }

    /// Has the stream wait for an event's work, and take over what a wait on the event would report.
    pub fn join(&mut self, number: u64, mut source: Covered) -> Poll<()> {
        let told = {
            let log = source.log.lock();
            log.reported.max(log.joined)
        };
        source.since = source.since.min(told);
        let has_finished = self.has_finished(source.mark);
        // Settling looks at every join, so with none known to be over it is done ever more rarely.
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
            source.log.lock().joined = told.max(source.mark.position);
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
                target.log.lock().inherit(target.mark.position, error);
            }
        }
    }

    /// For a stream that is being destroyed. Keeps any failure of its own for a wait on the device.
    pub(super) fn close_log(&mut self, number: u64, stream: &Stream) {
        self.settle_joins();
        stream.log.lock().ended_at = Some(stream.writer.queue.done.get());
        if stream.writer.queue.failures.latest() == 0 {
            stream.log.lock().queue = None;
        }
        let all = stream.so_far(number);
        if all.has_unreported() {
            self.unreported.retain(Covered::has_unreported);
            self.unreported.push(all);
            self.unreported.truncate(KEPT_STREAMS);
        }
    }

    /// Like `has_finished`, but also right for a stream that was destroyed after a loss.
    pub fn has_run(&self, work: &Covered) -> bool {
        self.has_finished(work.mark) && work.log.lock().ended_at.is_none_or(|end| end >= work.mark.position)
    }

    /// Whether a write to pinned memory has finished, and the host has heard of any failure in it.
    pub fn is_settled(&self, written: &Written) -> bool {
        written.teller == Teller::Told || self.has_run(&written.work) && !written.work.has_unreported()
    }

    /// Takes over the writes of a pinned buffer that is closed. A stream's latest stands for its earlier ones.
    pub fn keep_writes(&mut self, mut writes: Vec<Written>) {
        writes.append(&mut self.closed_writes);
        // No wait will report on a stream that has gone, unless it is among the few that are kept.
        let is_forgotten = |work: &Covered| {
            let stream = work.mark.stream;
            !self.streams.contains_key(&stream) && self.unreported.iter().all(|kept| kept.mark.stream != stream)
        };
        writes.retain(|it| !(self.is_settled(it) || self.has_run(&it.work) && is_forgotten(&it.work)));
        writes.sort_unstable_by_key(|it| (it.work.mark.stream, it.teller, Reverse(it.work.mark.position)));
        writes.dedup_by_key(|it| (it.work.mark.stream, it.teller));
        self.closed_writes = writes;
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
        for Covered { mark, since, log } in work {
            self.check_progress(mark.stream)?;
            let mut log = log.lock();
            let from = log.reported.min(*since);
            log.reported = log.reported.max(mark.position);
            if let Some(error) = log.between(from, mark.position) {
                return Err(error.after(format_args!("a command queued earlier failed: ")));
            }
        }
        Ok(())
    }
}
