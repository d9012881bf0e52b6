//! The standard library, with loom behind its atomics, locks, thread-locals, sleeps and raw copies. The models' crate
//! depends on this under the name `std`, so the library's source gets it however it spells its imports.
//!
//! The library keeps atomics in statics and in zeroed mappings, where loom's own cannot be. So each stand-in is valid
//! as zeros, and on its first use in an execution is given an object of loom's. That also resets the statics.

mod atomic;
pub mod local;
pub mod memory;
pub mod sync;

pub use std::*;

/// For the models' own bookkeeping, which loom must not see.
pub use ::std as real;

pub use crate::per_thread as thread_local;

pub mod prelude {
    pub mod rust_2024 {
        pub use ::std::prelude::rust_2024::*;

        pub use crate::per_thread as thread_local;
    }
}

pub mod ptr {
    pub use ::std::ptr::*;

    pub use crate::memory::copy_nonoverlapping;
}

pub mod thread {
    pub use ::std::thread::*;

    pub fn sleep(_: ::std::time::Duration) {
        loom::thread::yield_now();
    }
}

// All of loom's threads take turns on one of the system's, so a real thread-local is shared by them.
::std::thread_local!(static EXECUTION: cell::Cell<u64> = const { cell::Cell::new(0) });

/// Comes first in each execution.
pub fn reset() {
    EXECUTION.set(EXECUTION.get() + 1);
    atomic::reset();
    sync::reset();
    local::reset();
    memory::reset();
}

pub fn executions() -> u64 {
    EXECUTION.get()
}

/// An execution, and an index that is good during it.
#[derive(Debug, Default)]
struct Slot(cell::Cell<(u64, usize)>);

// SAFETY: only one thread of the system's uses it.
unsafe impl Sync for Slot {}
impl panic::RefUnwindSafe for Slot {}

impl Slot {
    const fn new() -> Self {
        Self(cell::Cell::new((0, 0)))
    }

    fn index(&self, assign: impl FnOnce() -> usize) -> usize {
        if self.0.get().0 != EXECUTION.get() {
            self.0.set((EXECUTION.get(), assign()));
        }
        self.0.get().1
    }
}
