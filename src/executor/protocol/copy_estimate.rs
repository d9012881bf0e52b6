//! When a stream's large copies should have ended. Its feeder and its waiters poll until then, because waking from a
//! sleep of some milliseconds can take a tenth as long again.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::os::clock::Time;
use crate::os::thread;

const BYTES_PER_NS: u64 = 25;
/// It bounds what is wasted on a copy that waits behind a long kernel.
const LONGEST: Duration = Duration::from_millis(10);

#[repr(C)]
pub struct CopyEstimate(AtomicU64);

impl CopyEstimate {
    pub fn expect_copy(&self, bytes: u64) {
        if thread::cores() > 2 {
            self.extend(Duration::from_nanos(bytes / BYTES_PER_NS));
        }
    }

    fn extend(&self, more: Duration) {
        self.0.store(Time::after((self.remaining() + more).min(LONGEST)).0, Relaxed);
    }

    /// Bounded, whatever another process has written.
    pub fn remaining(&self) -> Duration {
        Time(self.0.load(Relaxed)).remaining().min(LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_huge_copy_nor_a_corrupt_worker_makes_anyone_poll_for_long() {
        assert_eq!(CopyEstimate(u64::MAX.into()).remaining(), LONGEST);
        let estimate = CopyEstimate(0.into());
        let start = Time::now();
        estimate.extend(Duration::from_nanos(u64::MAX));
        assert!((start..=Time::after(LONGEST)).contains(&Time(estimate.0.into_inner())));
    }
}
