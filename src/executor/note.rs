//! Errors that an executor leaves in shared memory.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::queue::decode;
use crate::model::error::{Error, error};
use crate::model::text::start_of;

/// Room for one short message. The first to post wins.
#[repr(C)]
pub(super) struct Note {
    state: AtomicU32,
    bytes: [AtomicU8; 1020],
}

impl Note {
    const EMPTY: u32 = 0;
    const WRITING: u32 = 1;
    const FULL: u32 = 2;

    /// Posts a number and an error, whose message is cut to fit.
    pub fn post(&self, number: u64, error: &Error) -> bool {
        let first = self.state.compare_exchange(Self::EMPTY, Self::WRITING, Acquire, Relaxed).is_ok();
        if first {
            let error = Error { status: error.status, message: start_of(&error.message, self.bytes.len() - 32).into() };
            let bytes = postcard::to_stdvec(&(number, error)).unwrap_or_default();
            self.bytes.iter().zip(bytes).for_each(|(to, byte)| to.store(byte, Relaxed));
            self.state.store(Self::FULL, SeqCst);
        }
        first
    }

    pub fn is_full(&self) -> bool {
        self.state.load(Acquire) == Self::FULL
    }

    /// Only for its reader, while no one else can post.
    pub fn clear(&self) {
        if self.state.load(Relaxed) != Self::EMPTY {
            self.state.store(Self::EMPTY, Release);
        }
    }

    pub fn read(&self) -> Option<(u64, Error)> {
        self.is_full().then(|| {
            let bytes = self.bytes.each_ref().map(|byte| byte.load(Relaxed));
            decode(&bytes).unwrap_or_else(|error| (0, error))
        })
    }
}

/// Commands of a stream that failed: why for the first not yet reported, and where for the latest.
#[repr(C, align(128))]
pub struct Refusal {
    latest: AtomicU64,
    first: Note,
}

impl Refusal {
    /// `position` is the end of the command.
    pub(super) fn post(&self, position: u64, error: &Error) {
        self.first.post(position, error);
        self.latest.store(position, Release);
    }

    pub fn latest(&self) -> u64 {
        self.latest.load(Acquire)
    }

    /// The error of a command after `reported` and up to `position`, which has finished. When several were refused at
    /// about the same time, it may name an earlier one's cause, but it misses none.
    pub fn take(&self, reported: &mut u64, position: u64) -> Option<Error> {
        let latest = self.latest();
        if latest.min(position) <= *reported {
            return None;
        }
        let first = self.first.read();
        if first.as_ref().is_some_and(|&(at, _)| at > position) {
            return None;
        }
        *reported = position;
        if first.is_some() && latest <= position {
            self.first.state.store(Note::EMPTY, Release);
        }
        Some(first.map_or_else(|| error!(Driver, "its cause is no longer known"), |(_, error)| error))
    }
}

#[cfg(test)]
mod tests {
    use crate::executor::Queue;
    use crate::model::error::error;

    #[test]
    fn each_refusal_is_reported_once_by_the_first_wait_that_covers_it() {
        let (queue, mut reported) = (Queue::new().unwrap(), 0);
        let mut take = |position| queue.refusal.take(&mut reported, position).map(|error| error.message);
        queue.refusal.post(10, &error!(Driver, "first"));
        queue.refusal.post(30, &error!(Driver, "second"));
        assert_eq!([take(9), take(20), take(20)], [None, Some("first".into()), None]);
        assert!(take(30).is_some());
        queue.refusal.post(50, &error!(Driver, "third"));
        assert_eq!([take(40), take(60), take(70)], [None, Some("third".into()), None]);
    }
}
