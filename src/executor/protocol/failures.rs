//! The latest of a stream's commands that failed, for its waits to report.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use super::error_cell::ErrorCell;
use crate::model::error::{Error, error};

pub const KEPT: u64 = 128;

/// A ring that is overwritten, oldest first. One thread writes at a time: the stream's feeder, or whoever has been lent
/// the stream. All zeros is an empty one.
#[repr(C, align(128))]
pub struct Failures {
    /// How many have been written, and how many begun.
    count: AtomicU64,
    begun: AtomicU64,
    /// Where the first ended, which is never overwritten.
    earliest: AtomicU64,
    ends: [AtomicU64; KEPT as usize],
    causes: [ErrorCell; KEPT as usize],
}

impl Failures {
    /// `end` is the position just after the command.
    pub fn push(&self, end: u64, error: &Error) {
        let number = self.count.load(Relaxed);
        let index = (number % KEPT) as usize;
        if number == 0 {
            self.earliest.store(end, Relaxed);
        }
        self.begun.store(number + 1, Relaxed);
        fence(Release);
        self.ends[index].store(end, Relaxed);
        self.causes[index].clear();
        self.causes[index].set(end, error);
        self.count.store(number + 1, Release);
    }

    /// The end of the latest, or 0.
    pub fn latest(&self) -> u64 {
        self.count.load(Acquire).checked_sub(1).map_or(0, |last| self.ends[(last % KEPT) as usize].load(Relaxed))
    }

    /// The first that is still known among those after `from` and up to `to`, which has finished. It misses none: work
    /// that lies among those that have been overwritten counts as failed.
    pub fn between(&self, from: u64, to: u64) -> Option<Error> {
        let count = self.count.load(Acquire);
        if count == 0 || from >= to || to < self.earliest.load(Relaxed) {
            return None;
        }
        let end_of = |number| self.ends[(number % KEPT) as usize].load(Relaxed);
        let kept: Vec<_> = (count.saturating_sub(KEPT)..count).map(|number| (number, end_of(number))).collect();
        let is_covered = |&&(_, end): &&(u64, u64)| from < end && end <= to;
        let found =
            kept.iter().find(is_covered).map(|&(number, _)| (number, self.causes[(number % KEPT) as usize].read()));
        // What was read is whole, unless the writer has since begun to overwrite it.
        fence(Acquire);
        let forgotten = self.begun.load(Relaxed).saturating_sub(KEPT);
        let oldest = kept.iter().find(|&&(number, _)| number >= forgotten);
        match found {
            Some((number, Some((_, error)))) if number >= forgotten => Some(error),
            None if forgotten == 0 || oldest.is_some_and(|&(_, end)| end <= from) => None,
            _ => Some(error!(Driver, "{KEPT} more have failed since, so it is no longer known which, or why")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::KEPT;
    use crate::executor::protocol::queue::Queue;
    use crate::model::error::error;

    #[test]
    fn a_span_gives_its_own_first_failure_and_no_other() {
        let queue = Queue::new().unwrap();
        let between = |from, to| queue.failures.between(from, to).map(|error| error.message);
        assert_eq!((between(0, 100), queue.failures.latest()), (None, 0));
        queue.failures.push(10, &error!(Driver, "first"));
        queue.failures.push(30, &error!(Driver, "second"));
        assert_eq!([between(0, 9), between(10, 29), between(30, 100)], [None, None, None]);
        assert_eq!([between(0, 30), between(29, 30)], [Some("first".into()), Some("second".into())]);
        assert_eq!(queue.failures.latest(), 30);
    }

    #[test]
    fn a_failure_that_has_been_overwritten_is_still_reported() {
        let queue = Queue::new().unwrap();
        let between = |from, to| queue.failures.between(from, to).map(|error| error.message);
        (1..=KEPT + 2).for_each(|number| queue.failures.push(10 * number, &error!(Driver, "{number}")));
        assert!(
            [between(0, 10), between(19, 20)].iter().all(|said| said.as_ref().unwrap().contains("no longer known"))
        );
        assert_eq!([between(0, 9), between(30, 39), between(0, 40)], [None, None, Some("3".into())]);
    }

    #[test]
    fn a_reader_that_races_the_writer_misses_none_and_names_no_other() {
        const FAILURES: u64 = 5000;
        let queue = Queue::new().unwrap();
        let writer = queue.clone();
        let writing = std::thread::spawn(move || {
            (1..=FAILURES).for_each(|number| writer.failures.push(10 * number, &error!(Driver, "{number}")));
        });
        while !writing.is_finished() {
            let oldest = (queue.failures.latest() / 10).saturating_sub(KEPT);
            if oldest > 0 {
                let said = queue.failures.between(10 * oldest + 9, 10 * oldest + 10).unwrap().message;
                assert!(said == (oldest + 1).to_string() || said.contains("no longer known"), "{said}");
            }
        }
        assert_eq!(queue.failures.latest(), 10 * FAILURES);
    }
}
