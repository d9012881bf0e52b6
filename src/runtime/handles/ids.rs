//! Issuing ids, and saying what is wrong with one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::model::error::{Error, Result, Status, error, fail};
use crate::model::id::{self, Kind, MAX_SERIAL};

/// Issues one slot's ids.
pub struct Ids {
    slot: usize,
    next: AtomicU64,
    /// Smaller serial numbers were issued before this process was forked.
    first_own: u64,
}

impl Ids {
    pub fn new(slot: usize, inherited: Option<&Self>) -> Self {
        let first_own = inherited.map_or(1, |ids| ids.next.load(Relaxed));
        Self { slot, next: first_own.into(), first_own }
    }

    /// A number that this slot never gives again.
    pub fn serial(&self) -> Result<u64> {
        match self.next.fetch_add(1, Relaxed) {
            serial @ ..=MAX_SERIAL => Ok(serial),
            _ => fail!(OutOfMemory, "this instance has used up its 2^49 ids; make a new instance"),
        }
    }

    pub fn issue(&self, kind: Kind) -> Result<u64> {
        Ok(id::compose(kind, self.slot, self.serial()?))
    }

    pub fn has_issued(&self, id: u64) -> bool {
        (1..self.next.load(Relaxed)).contains(&id::serial(id))
    }

    pub fn is_inherited(&self, id: u64) -> bool {
        id::serial(id) < self.first_own
    }
}

/// Why a handle is not in the table.
#[cold]
pub fn missing(ids: &Ids, id: u64) -> Error {
    let noun = Kind::of(id).map_or("a handle", Kind::noun);
    if id::slot(id) != ids.slot {
        error!(InvalidArgument, "{noun} ({id:#x}) belongs to another instance than the call's first handle")
    } else if !ids.has_issued(id) {
        never_issued(id)
    } else if ids.is_inherited(id) {
        error!(Forked, "{noun} ({id:#x}) belongs to the process that this one was forked from; make a new one")
    } else {
        error!(Closed, "{noun} ({id:#x}) was closed, or its instance was shut down")
    }
}

#[cold]
pub fn never_issued(id: u64) -> Error {
    error!(InvalidArgument, "{id:#x} is not a handle that cuhold has issued")
}

#[inline]
pub fn check_kind(id: u64, expected: Kind) -> Result<()> {
    if expected.is_of(id) { Ok(()) } else { Err(wrong_kind(id, expected.noun())) }
}

#[cold]
fn wrong_kind(id: u64, expected: &str) -> Error {
    match Kind::of(id) {
        Some(Kind::Recorder) if expected == Kind::Stream.noun() => error!(
            InvalidArgument,
            "this call cannot be recorded; a graph holds only launches of kernels and functions, fills, and copies \
             between buffers or pinned memory"
        ),
        Some(kind) => error!(InvalidArgument, "{expected} is needed, but {id:#x} is {}", kind.noun()),
        None if id == 0 => error!(InvalidArgument, "{expected} is needed, but the id is 0; did making it fail?"),
        None => error!(InvalidArgument, "{expected} is needed, but {id:#x} is not a handle that cuhold has issued"),
    }
}

#[cold]
pub fn shut_down() -> Error {
    error!(Closed, "the instance was shut down")
}

/// For a failure with a handle that the caller has not been given yet. To it, going stale is just a loss.
pub fn overtaken(why: Error) -> Error {
    match why.status {
        Status::Stale => error!(DeviceLost, "the device was lost and restarted during this call; call again"),
        _ => why,
    }
}

#[cold]
pub fn stale() -> Error {
    error!(Stale, "the handle was made before its device was restarted, and its contents are gone; make a new one")
}
