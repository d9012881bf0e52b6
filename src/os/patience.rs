//! How long to poll for work that is running.

use std::time::Duration;

use super::thread::{cores, spin_time};

/// Brief work is polled to its end, unless the last was slow. Sleeping through it would make it a tenth longer.
#[derive(Default)]
pub struct Patience {
    was_slow: bool,
}

impl Patience {
    const BRIEF: Duration = Duration::from_millis(1);

    pub fn spin_time(&self) -> Duration {
        if self.was_slow || cores() <= 2 { spin_time() } else { Self::BRIEF }
    }

    /// For a change that ends so long a wait for running work.
    pub fn note(&mut self, waited: Duration) {
        // The changes that follow one another at once say nothing of the work.
        if waited >= spin_time() {
            self.was_slow = waited > Self::BRIEF;
        }
    }
}
