//! `std::sync`. An `Arc` is the real one, so loom does not see the order that its count gives.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::LockResult;
pub use std::sync::{Arc, PoisonError, Weak, mpsc};

use super::Slot;
use super::atomic::AtomicBool;
use super::atomic::Ordering::{Acquire, Release};

thread_local!(static LOCKS: RefCell<Vec<Rc<loom::sync::Mutex<()>>>> = const { RefCell::new(Vec::new()) });

pub(super) fn reset() {
    LOCKS.take();
}

#[derive(Debug, Default)]
pub struct Mutex<T>(std::sync::Mutex<T>, Slot);

pub struct MutexGuard<'a, T> {
    value: std::sync::MutexGuard<'a, T>,
    _held: loom::sync::MutexGuard<'a, ()>,
}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value), Slot::new())
    }

    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let lock = LOCKS.with_borrow_mut(|locks| {
            let index = self.1.index(|| (locks.len(), locks.push(Rc::default())).0);
            Rc::as_ptr(&locks[index])
        });
        // SAFETY: it stays in `LOCKS` until every thread of this execution has ended.
        let _held = unsafe { &*lock }.lock().unwrap();
        Ok(MutexGuard { value: self.0.lock().unwrap(), _held })
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

pub struct OnceLock<T> {
    value: std::sync::OnceLock<T>,
    is_full: AtomicBool,
    filling: Mutex<()>,
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> OnceLock<T> {
    pub const fn new() -> Self {
        Self { value: std::sync::OnceLock::new(), is_full: AtomicBool::new(false), filling: Mutex::new(()) }
    }

    pub fn get(&self) -> Option<&T> {
        self.is_full.load(Acquire).then(|| self.value.get())?
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let _filling = self.filling.lock();
        self.get().unwrap_or_else(|| (self.value.get_or_init(make), self.is_full.store(true, Release)).0)
    }

    pub fn take(&mut self) -> Option<T> {
        self.value.take()
    }

    pub fn set(&self, value: T) -> Result<(), T> {
        let mut value = Some(value);
        self.get_or_init(|| value.take().unwrap());
        value.map_or(Ok(()), Err)
    }
}

pub mod atomic {
    pub use crate::atomic::*;
}
