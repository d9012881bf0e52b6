//! How long a call may wait: until its deadline, exit, or the caller's cancel flag.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::callback;
use crate::gate;
use crate::model::error::{Error, Result, error, fail};
use crate::os::bell::{Bell, Epoch};
use crate::os::clock::Time;

/// How often a sleeping caller looks whether it is cancelled, or exit has begun. An exit handler may be waiting to join
/// its thread.
const EXIT_CHECK: Duration = Duration::from_millis(100);

thread_local!(static CANCEL_FLAG: Cell<*const AtomicU32> = const { Cell::new(ptr::null()) });

/// # Safety
/// The flag is null, or valid for as long as this thread makes calls without replacing it.
pub unsafe fn set_cancel_flag(flag: *const AtomicU32) {
    CANCEL_FLAG.set(flag);
}

/// Fails if this thread has a cancel flag, and it is set.
pub fn check_wanted() -> Result<()> {
    // SAFETY: the contract of `set_cancel_flag`.
    if unsafe { CANCEL_FLAG.get().as_ref() }.is_some_and(|flag| flag.load(SeqCst) != 0) {
        fail!(Cancelled, "the call was cancelled while it waited");
    }
    Ok(())
}

pub struct Deadline {
    pub at: Time,
    pub timeout_ms: u32,
}

impl Deadline {
    pub fn new(timeout_ms: u32) -> Result<Self> {
        callback::may_wait(timeout_ms)?;
        Ok(Self::even_in_callback(timeout_ms))
    }

    /// For a wait that no callback can hold up.
    pub fn even_in_callback(timeout_ms: u32) -> Self {
        let span = Duration::from_millis(timeout_ms.into());
        Self { at: if timeout_ms == u32::MAX { Time::NEVER } else { Time::after(span) }, timeout_ms }
    }

    pub fn missed(&self, what: &str) -> Error {
        error!(Timeout, "timed out after {} ms waiting for {what}; try again, or allow longer", self.timeout_ms)
    }

    /// Sleeps until the bell rings, or for a while. Fails at the deadline, at exit, and if the call is cancelled.
    pub fn sleep(&self, bell: &Bell, epoch: Epoch, what: &str) -> Result<()> {
        self.pause(what, |until| bell.sleep(epoch, until))
    }

    /// The same for any way of sleeping, which is given the time by which to return.
    pub fn pause(&self, what: &str, sleep: impl FnOnce(Time)) -> Result<()> {
        gate::check()?;
        if self.at.has_passed() {
            return Err(self.missed(what));
        }
        sleep(self.at.min(Time::after(EXIT_CHECK)));
        check_wanted()
    }
}
