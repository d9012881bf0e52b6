//! Stopping a call on the addon's threads once JavaScript has stopped waiting for it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use napi_derive::napi;

use crate::abi::cuhold_set_cancel_flag;

/// A completion queue, and a call's id in it.
type CallKey = (u32, u32);

fn flags() -> MutexGuard<'static, BTreeMap<CallKey, Arc<AtomicU32>>> {
    static FLAGS: Mutex<BTreeMap<CallKey, Arc<AtomicU32>>> = Mutex::new(BTreeMap::new());
    FLAGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A call's entry in `flags()`, which dropping it removes.
struct Flag {
    key: CallKey,
    is_cancelled: Arc<AtomicU32>,
}

impl Drop for Flag {
    fn drop(&mut self) {
        // SAFETY: null is always allowed. If the call never started, this is JavaScript's thread, with no flag.
        unsafe { cuhold_set_cancel_flag(std::ptr::null()) };
        flags().remove(&self.key);
    }
}

/// Makes `call` one that `cancel_call` stops, from now on.
pub fn cancellable<T>(queue: u32, call_id: u32, call: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let key = (queue, call_id);
    let flag = Flag { key, is_cancelled: flags().entry(key).or_default().clone() };
    move || {
        let flag = flag; // Captures all of it, so that it is dropped after the call.
        // SAFETY: dropping `flag` clears the pointer before it frees what that points to.
        unsafe { cuhold_set_cancel_flag(flag.is_cancelled.as_ptr()) };
        call()
    }
}

/// Stops a call. It does nothing to one that has ended, or is not cancellable.
#[napi(catch_unwind)]
pub fn cancel_call(queue: u32, call_id: u32) {
    if let Some(flag) = flags().get(&(queue, call_id)) {
        flag.store(1, SeqCst);
    }
}
