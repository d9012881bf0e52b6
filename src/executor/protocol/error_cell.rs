//! Errors that an executor leaves in shared memory.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32};

use super::record::decode;
use crate::model::error::Error;
use crate::model::text::start_of;

/// Room for one short message. The first to set it wins.
#[repr(C)]
pub struct ErrorCell {
    state: AtomicU32,
    bytes: [AtomicU8; 1020],
}

impl ErrorCell {
    const EMPTY: u32 = 0;
    const WRITING: u32 = 1;
    const FULL: u32 = 2;

    /// Stores a number and an error, whose message is cut to fit.
    pub fn set(&self, number: u64, error: &Error) -> bool {
        let first = self.state.compare_exchange(Self::EMPTY, Self::WRITING, Acquire, Relaxed).is_ok();
        if first {
            let error = Error { status: error.status, message: start_of(&error.message, self.bytes.len() - 32).into() };
            let bytes = postcard::to_stdvec(&(number, error)).unwrap_or_default();
            self.bytes.iter().zip(bytes).for_each(|(to, byte)| to.store(byte, Relaxed));
            self.state.store(Self::FULL, SeqCst);
        }
        first
    }

    pub fn is_being_written(&self) -> bool {
        self.state.load(Acquire) == Self::WRITING
    }

    pub fn is_full(&self) -> bool {
        self.state.load(Acquire) == Self::FULL
    }

    /// Only while no one can set it.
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
