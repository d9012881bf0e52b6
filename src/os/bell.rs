//! Sleeping until something changes.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::clock::Time;
use super::futex;

/// A futex. Take a ticket, check the condition, then sleep: a ring after the ticket was taken ends the sleep.
///
/// All zeros is a valid bell, and it works in memory shared between processes.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Bell(AtomicU32);

/// In the bell's word: someone has gone to sleep since the latest ring. The other bits count the rings.
const SLEEPER: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket(u32);

impl Bell {
    pub fn ticket(&self) -> Ticket {
        Ticket(self.0.load(SeqCst) | SLEEPER)
    }

    /// Makes no system call unless someone sleeps.
    pub fn ring(&self) {
        let (Ok(before) | Err(before)) =
            self.0.fetch_update(SeqCst, SeqCst, |word| Some((word | SLEEPER).wrapping_add(1)));
        if before & SLEEPER != 0 {
            futex::wake_all(&self.0);
        }
    }

    /// Wakes the sleepers even if another process has overwritten the word.
    pub fn ring_regardless(&self) {
        self.0.fetch_or(SLEEPER, SeqCst);
        self.ring();
    }

    /// May return early.
    pub fn sleep(&self, ticket: Ticket, until: Time) {
        if self.0.fetch_or(SLEEPER, SeqCst) | SLEEPER == ticket.0 {
            futex::wait(&self.0, ticket.0, until);
        }
    }
}
