//! `os::thread`. No one spins, so every wait goes on to its sleep.

use std::ffi::CStr;
use std::time::Duration;

use crate::model::error::Result;

/// In words.
const STACK: usize = 32 << 10;

pub struct Thread(loom::thread::JoinHandle<()>);

// SAFETY: only one thread of the system's uses it.
unsafe impl Sync for Thread {}

pub fn spawn(_: &'static CStr, body: impl FnOnce() + Send + 'static) -> Result<Thread> {
    Ok(Thread(loom::thread::Builder::new().stack_size(STACK).spawn(body).unwrap()))
}

impl Thread {
    pub fn join(self) {
        if self.0.thread().id() != loom::thread::current().id() {
            self.0.join().unwrap();
        }
    }
}

pub fn sleep_forever() -> ! {
    unreachable!("no model exits with an executor running")
}

/// Enough for one feeder, and one helper for the copier.
pub fn cores() -> usize {
    3
}

pub fn spin_time() -> Duration {
    Duration::ZERO
}

pub fn relax(_: Duration) {
    loom::thread::yield_now();
}

pub fn spin(_: Duration, mut ready: impl FnMut() -> bool) -> bool {
    ready()
}

pub fn id() -> u32 {
    unreachable!("no model traces or restarts")
}
