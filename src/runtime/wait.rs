//! Deadlines, and waiting for an executor without holding the lock.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::executor::{Channel, Counter, Queue};
use crate::gate;
use crate::model::command::Mark;
use crate::model::error::{Error, Result, error, fail};
use crate::os::bell::{Bell, Ticket};
use crate::os::clock::Time;
use crate::os::thread;

/// How often a sleeping caller looks whether it is cancelled, or exit has begun. An exit handler may be waiting to join
/// its thread.
const EXIT_CHECK: Duration = Duration::from_millis(100);
/// How soon to try again when there is no one thing to wait for.
pub const RETRY: Duration = Duration::from_micros(500);

thread_local! {
    /// Set on the threads that run the host's callbacks.
    pub static RUNS_CALLBACKS: Cell<bool> = const { Cell::new(false) };
    static CANCEL_FLAG: Cell<*const AtomicU32> = const { Cell::new(ptr::null()) };
}

/// # Safety
/// The flag is null, or valid for as long as this thread makes calls without replacing it.
pub unsafe fn set_cancel_flag(flag: *const AtomicU32) {
    CANCEL_FLAG.set(flag);
}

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

/// Refuses a call that may wait, inside a callback.
pub fn may_wait(timeout_ms: u32) -> Result<()> {
    if timeout_ms != 0 && RUNS_CALLBACKS.get() {
        fail!(WouldDeadlock, "this call may wait, which a callback must not; hand the work to another thread");
    }
    Ok(())
}

impl Deadline {
    pub fn new(timeout_ms: u32) -> Result<Self> {
        may_wait(timeout_ms).map(|()| Self::even_in_callback(timeout_ms))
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
    pub fn sleep(&self, bell: &Bell, ticket: Ticket, what: &str) -> Result<()> {
        gate::check()?;
        if self.at.has_passed() {
            return Err(self.missed(what));
        }
        bell.sleep(ticket, self.at.min(Time::after(EXIT_CHECK)));
        check_wanted()
    }
}

pub enum Poll<T> {
    Ready(T),
    Wait(Wait),
}

#[derive(Clone, Copy)]
pub enum Wait {
    /// For a stream to finish this much.
    Mark(Mark),
    /// For the executor's next answer.
    Answer,
    /// For a moment: something that others hold has run short.
    Retry,
}

/// A [`Wait`] that no longer needs the lock.
pub struct Blocker {
    pub channel: Arc<Channel>,
    pub goal: Goal,
}

pub enum Goal {
    Done(Arc<Queue>, u64),
    Tail(Arc<Queue>, u64),
    Time(Time),
}

impl Blocker {
    fn counter(&self) -> Option<(&Counter, u64)> {
        match &self.goal {
            Goal::Done(queue, position) => Some((&queue.done, *position)),
            Goal::Tail(queue, position) => Some((&queue.tail, *position)),
            Goal::Time(_) => None,
        }
    }

    /// Polls for at most `limit`, and says whether the goal was reached.
    pub fn spin(&self, limit: Duration) -> bool {
        self.counter().is_some_and(|(counter, goal)| thread::spin(limit, || counter.get() >= goal))
    }

    /// Fails at the deadline, when the device is lost, and at exit. A wait for an answer also ends at shutdown.
    pub fn wait(&self, deadline: &Deadline, what: &str) -> Result<()> {
        if let Goal::Time(time) = self.goal {
            if !time.has_passed() && deadline.at.has_passed() {
                return Err(deadline.missed(what));
            }
            std::thread::sleep(time.min(deadline.at).remaining());
            return gate::check().and_then(|()| check_wanted());
        }
        if self.spin(thread::spin_time().min(deadline.at.remaining())) {
            return Ok(());
        }
        if let Goal::Done(queue, _) = &self.goal
            && self.spin(queue.vigil.remaining().min(deadline.at.remaining()))
        {
            return Ok(());
        }
        loop {
            let ticket = self.channel.progress.ticket();
            // A poll that has run out must not have the executor ring for no one.
            let is_late = deadline.at.has_passed();
            if self.counter().is_some_and(|(counter, goal)| counter.get() >= goal || !is_late && counter.arm(goal)) {
                return Ok(());
            }
            self.channel.check()?;
            if matches!(self.goal, Goal::Tail(..)) && self.channel.is_dismissed.load(SeqCst) {
                return Ok(());
            }
            deadline.sleep(&self.channel.progress, ticket, what)?;
        }
    }
}
