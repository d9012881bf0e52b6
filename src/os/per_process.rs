//! Statics that a forked child makes afresh, so that it never touches an inherited lock.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::fork::wiped;

pub struct PerProcess<T>(AtomicPtr<Version<T>>);

struct Version<T> {
    generation: u32,
    value: T,
    /// For leak checkers.
    _inherited: *mut Version<T>,
}

impl<T: Default + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn get(&self) -> &T {
        loop {
            let current = self.0.load(Acquire);
            let generation = wiped().generation.load(Acquire);
            // SAFETY: the pointer is null, or came from a box that is never freed.
            if let Some(version) = unsafe { current.as_ref() }.filter(|version| version.generation == generation) {
                return &version.value;
            }
            let new = Box::into_raw(Box::new(Version { generation, value: T::default(), _inherited: current }));
            if self.0.compare_exchange(current, new, AcqRel, Acquire).is_err() {
                // SAFETY: another thread's went in instead, so no one else has seen this one.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}
