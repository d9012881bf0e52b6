//! Sleeping until something changes.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::clock::Time;
use super::futex;

/// A futex. Read the epoch, check the condition, then sleep: any ring since the epoch was read ends the sleep.
///
/// All zeros is a valid bell, and it works in memory shared between processes.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Bell(AtomicU32);

/// In the bell's word: someone has gone to sleep since the latest ring. The other bits count the rings.
const SLEEPER: u32 = 1;

/// How many times a bell had rung when it was read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Epoch(u32);

impl Bell {
    pub fn epoch(&self) -> Epoch {
        Epoch(self.0.load(SeqCst) | SLEEPER)
    }

    /// Makes no system call unless someone sleeps.
    pub fn ring(&self) {
        let (Ok(before) | Err(before)) =
            self.0.fetch_update(SeqCst, SeqCst, |word| Some((word | SLEEPER).wrapping_add(1)));
        if before & SLEEPER != 0 {
            futex::wake_all(&self.0);
        }
    }

    /// Like `ring`, but a process that keeps writing to the word cannot hold it up.
    pub fn ring_untrusted(&self) {
        if self.0.fetch_add(2 * SLEEPER, SeqCst) & SLEEPER != 0 {
            self.0.fetch_and(!SLEEPER, SeqCst);
            futex::wake_all(&self.0);
        }
    }

    /// Wakes the sleepers even if another process has overwritten the word.
    pub fn ring_regardless(&self) {
        self.0.fetch_or(SLEEPER, SeqCst);
        self.ring();
    }

    /// May return early.
    pub fn sleep(&self, epoch: Epoch, until: Time) {
        if self.0.fetch_or(SLEEPER, SeqCst) | SLEEPER == epoch.0 {
            futex::wait(&self.0, epoch.0, until);
        }
    }
}
