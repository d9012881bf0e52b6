//! What the library finds in place of the standard library's synchronisation, the kernel and the driver.
//!
//! The library keeps atomics in statics and in zeroed mappings, where loom's own cannot be. So each stand-in is valid
//! as zeros, and on its first use in an execution is given an object of loom's. That also resets the statics.

pub mod atomic;
pub mod engine;
pub mod futex;
pub mod local;
pub mod memory;
pub mod sync;
pub mod thread;

pub mod exit {
    pub fn at_exit(_: extern "C" fn()) {}
    pub use {at_exit as at_main_thread_exit, at_exit as at_thread_end};
}

use std::cell::Cell;

// All of loom's threads take turns on one of the system's, so a real thread-local is shared by them.
thread_local!(static EXECUTION: Cell<u64> = const { Cell::new(0) });

/// Comes first in each execution.
pub fn reset() {
    EXECUTION.set(EXECUTION.get() + 1);
    atomic::reset();
    sync::reset();
    local::reset();
    memory::reset();
    engine::reset();
}

pub fn executions() -> u64 {
    EXECUTION.get()
}

/// An execution, and an index that is good during it.
#[derive(Debug, Default)]
struct Slot(Cell<(u64, usize)>);

// SAFETY: only one thread of the system's uses it.
unsafe impl Sync for Slot {}
impl std::panic::RefUnwindSafe for Slot {}

impl Slot {
    const fn new() -> Self {
        Self(Cell::new((0, 0)))
    }

    fn index(&self, assign: impl FnOnce() -> usize) -> usize {
        if self.0.get().0 != EXECUTION.get() {
            self.0.set((EXECUTION.get(), assign()));
        }
        self.0.get().1
    }
}
