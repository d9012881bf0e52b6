//! Stopping a call on the addon's threads once JavaScript has stopped waiting for it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use napi_derive::napi;

use crate::abi::cuhold_set_cancel_flag;

/// An inbox and a ticket.
type Address = (u32, u32);

fn flags() -> MutexGuard<'static, BTreeMap<Address, Arc<AtomicU32>>> {
    static FLAGS: Mutex<BTreeMap<Address, Arc<AtomicU32>>> = Mutex::new(BTreeMap::new());
    FLAGS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Flag(Address, Arc<AtomicU32>);

impl Drop for Flag {
    fn drop(&mut self) {
        // SAFETY: null is always allowed. No call is made on JavaScript's thread with a flag, so it is harmless there.
        unsafe { cuhold_set_cancel_flag(std::ptr::null()) };
        flags().remove(&self.0);
    }
}

/// Makes `call` one that `cancel_call` stops, from now on.
pub fn cancellable<T>(inbox: u32, ticket: u32, call: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let flag = Flag((inbox, ticket), flags().entry((inbox, ticket)).or_default().clone());
    move || {
        let flag = flag;
        // SAFETY: dropping `flag` clears the pointer before it frees the word.
        unsafe { cuhold_set_cancel_flag(flag.1.as_ptr()) };
        call()
    }
}

/// It does nothing to a call that has ended, or is not cancellable.
#[napi(catch_unwind)]
pub fn cancel_call(inbox: u32, ticket: u32) {
    flags().get(&(inbox, ticket)).into_iter().for_each(|flag| flag.store(1, SeqCst));
}
