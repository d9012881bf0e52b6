//! Finding a moment when none of our streams on a GPU has work in the driver.
//!
//! Some driver calls wait for every running kernel and stall all launches meanwhile, which deadlocks a kernel that is
//! waiting for a later launch. They are made under a [`Pause`] that has become quiet.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

const LOOK_AGAIN: Duration = Duration::from_micros(100);

#[derive(Default)]
pub struct Quiet {
    busy: AtomicU32,
    pauses: AtomicU32,
    /// Grows whenever any stream finishes something.
    pub finishes: AtomicU64,
}

/// Held by a thread for as long as work that it issued is unfinished.
pub struct Busy<'a>(&'a Quiet);

/// While this is held, no one becomes busy, and those who are issue nothing more.
pub struct Pause<'a>(&'a Quiet);

impl Quiet {
    pub fn enter(&self) -> Option<Busy<'_>> {
        // Each side announces itself and then looks for the other, so at least one of them sees it.
        self.busy.fetch_add(1, SeqCst);
        Some(Busy(self)).filter(|busy| !busy.is_paused())
    }

    /// For a thread that may block.
    pub fn await_entry(&self) -> Busy<'_> {
        loop {
            match self.enter() {
                Some(busy) => return busy,
                None => std::thread::sleep(LOOK_AGAIN),
            }
        }
    }

    pub fn is_paused(&self) -> bool {
        self.pauses.load(SeqCst) != 0
    }

    pub fn pause(&self) -> Pause<'_> {
        self.pauses.fetch_add(1, SeqCst);
        Pause(self)
    }

    /// A pause that is already quiet, if that holds no one up.
    pub fn pause_if_quiet(&self) -> Option<Pause<'_>> {
        (self.busy.load(SeqCst) == 0).then(|| self.pause()).filter(Pause::is_quiet)
    }
}

impl Busy<'_> {
    pub fn is_paused(&self) -> bool {
        self.0.is_paused()
    }
}

impl Pause<'_> {
    pub fn is_quiet(&self) -> bool {
        self.0.busy.load(SeqCst) == 0
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.busy.fetch_sub(1, SeqCst);
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.pauses.fetch_sub(1, SeqCst);
    }
}
