//! Telling waits of the commands that have failed. The first wait that covers one reports it.

use super::{Link, Stream};
use crate::model::command::Mark;
use crate::model::error::{Result, lost};

impl Link {
    /// Like `mark_all`, with the finished streams that have a failure to report.
    pub fn mark_unreported(&mut self) -> Vec<Mark> {
        let is_due = |stream: &Stream| {
            let queue = &stream.writer.queue;
            queue.done.get() < stream.writer.tail() || queue.failures.latest() > stream.reported
        };
        let due: Vec<u64> =
            self.streams.iter().filter(|(_, stream)| is_due(stream)).map(|(&number, _)| number).collect();
        let closed = self.unreported.as_ref().map(|&(number, _)| number);
        due.into_iter().chain(closed).map(|number| self.mark(number)).collect()
    }

    /// Marks the place of an event, and gives where its own work begins: after the stream's previous event, and after
    /// what waits have reported.
    pub fn mark_event(&mut self, number: u64) -> (Mark, u64) {
        let mark = self.mark(number);
        let stream = self.streams.get_mut(&number).expect("an open stream is in its link");
        (mark, std::mem::replace(&mut stream.latest_event, mark.position).max(stream.reported))
    }

    /// Whether the mark has finished, and a wait has reported every failure before it.
    pub fn is_reported(&self, mark: Mark) -> bool {
        match self.streams.get(&mark.stream) {
            Some(Stream { writer, reported, .. }) => {
                self.has_finished(mark) && writer.queue.failures.between(*reported, mark.position).is_none()
            }
            None => self.unreported.as_ref().is_none_or(|&(number, _)| number != mark.stream),
        }
    }

    /// Loses the device if the stream's progress cannot be true.
    pub fn check_progress(&self, number: u64) -> Result<()> {
        if self.streams.get(&number).is_some_and(|Stream { writer, .. }| writer.queue.done.get() > writer.tail()) {
            self.channel.lose(&lost("its executor reported the end of work that it was never given"));
            return self.channel.check();
        }
        Ok(())
    }

    /// Fails, once, if a command failed before a mark that has finished.
    pub fn check_failures(&mut self, mark: Mark) -> Result<()> {
        self.check_since(u64::MAX, mark)
    }

    /// The same, but a failure after the position `since` counts even if another wait has reported it.
    pub fn check_since(&mut self, since: u64, mark: Mark) -> Result<()> {
        self.check_progress(mark.stream)?;
        let failure = match self.streams.get_mut(&mark.stream) {
            Some(Stream { writer, reported, .. }) => {
                let from = std::mem::replace(reported, mark.position.max(*reported)).min(since);
                writer.queue.failures.between(from, mark.position)
            }
            None => self.unreported.take_if(|(number, _)| *number == mark.stream).map(|(_, error)| error),
        };
        failure.map_or(Ok(()), |error| Err(error.after(format_args!("a command queued earlier failed: "))))
    }
}
