//! Memory that a thread has borrowed. JavaScript keeps its owner until it is given back. But as a Worker ends, Node.js
//! finalizes every object, kept or not, and so the Worker's instances must be shut down before that. A DLPack tensor is
//! a loan too, since past a shutdown's deadline it would never be deleted.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use napi::{Env, sys};
use napi_derive::napi;

use super::{exit_deadline, instance};
use crate::abi::*;
use crate::background::completions::{Completion, Value, post};
use crate::convert::external::call_before_finalizers;
use crate::convert::failure::{Failure, Outcome, check};

/// A completion queue, and the id in it that is told of the loan's end.
type Key = (u32, u32);

fn loans() -> MutexGuard<'static, BTreeSet<Key>> {
    static LOANS: Mutex<BTreeSet<Key>> = Mutex::new(BTreeSet::new());
    LOANS.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    /// This thread's completion queue, once it has borrowed.
    static QUEUE: Cell<Option<u32>> = const { Cell::new(None) };
}

/// A loan that the library does not have yet.
pub struct Loan(Key);

impl Loan {
    pub fn begin(env: Env, queue: u32, return_id: u32, is_finalized_early: bool) -> Outcome<Self> {
        let (env, has_hook) = (env.raw(), QUEUE.replace(Some(queue)).is_some());
        // Hooks run newest first, and the addon that made the owner has one that finalizes it.
        // SAFETY: `env` is live, the hook reads no argument, and it is never there twice.
        let is_first = unsafe {
            if has_hook {
                sys::napi_remove_env_cleanup_hook(env, Some(hook), null_mut());
            }
            sys::napi_add_env_cleanup_hook(env, Some(hook), null_mut()) == sys::Status::napi_ok
                && (!is_finalized_early || call_before_finalizers(env, give_all_back).is_ok())
        };
        if !is_first {
            return Err(Failure::new(CUHOLD_ERR_EXITING, "this thread is ending"));
        }
        loans().insert((queue, return_id));
        Ok(Self((queue, return_id)))
    }

    /// Calls `borrow` with a release function and its owner.
    pub fn hand_over(self, borrow: impl FnOnce(cuhold_destructor, *mut c_void) -> cuhold_status) -> Outcome<()> {
        let Self((queue, return_id)) = self;
        // The owner is no pointer: it holds the two numbers.
        check(borrow(Some(release), without_provenance_mut((queue as usize) << 32 | return_id as usize)))?;
        std::mem::forget(self);
        Ok(())
    }

    /// It tells JavaScript before it is dropped, so that a Worker which finds no loans finds their completions.
    fn end(self, state: cuhold_status) {
        let Self((queue, return_id)) = self;
        post(queue, Completion::new(return_id, check(state).map(Value::Nothing)));
    }
}

/// It may end its thread, as Python's do at exit, and that unwinds the stack.
type Deleter = unsafe extern "C-unwind" fn(*mut c_void);

/// A copy of a managed tensor with a deleter of ours, since the library does not say when it has deleted a tensor.
#[repr(C)]
struct StandIn {
    /// The words of either form.
    managed: [*mut c_void; 10],
    original: *mut c_void,
    deleter: Deleter,
    owner: *mut c_void,
}

impl Loan {
    /// Calls `take` with a stand-in for `tensor`, whose deletion deletes that and ends the loan. One with no deleter is
    /// no loan.
    ///
    /// # Safety
    /// `tensor` is a managed tensor of DLPack 1 in this form, and lasts until it is deleted or this fails.
    pub unsafe fn hand_over_tensor(
        self,
        tensor: *mut c_void,
        form: u32,
        take: impl FnOnce(*mut c_void) -> cuhold_status,
    ) -> Outcome<()> {
        // A DLTensor has six words. A version, a context, the deleter and flags precede it; or else a context and the
        // deleter follow it.
        let (words, deleter_at) = if form == CUHOLD_DLPACK_VERSIONED { (10, 2) } else { (8, 7) };
        let (start, mut managed) = (tensor.cast::<*mut c_void>(), [null_mut(); 10]);
        // SAFETY: by the caller's contract it has these words, with no padding, and that one is null or a deleter.
        let deleter = unsafe {
            start.copy_to_nonoverlapping(managed.as_mut_ptr(), words);
            start.add(deleter_at).cast::<Option<Deleter>>().read()
        };
        let Some(deleter) = deleter else {
            // The library must see that it has none, since an older object may then own its memory.
            return check(take(tensor)).map(|()| self.end(CUHOLD_OK));
        };
        managed[deleter_at] = delete as Deleter as *mut c_void;
        self.hand_over(|_, owner| {
            let stand_in = Box::into_raw(Box::new(StandIn { managed, original: tensor, deleter, owner }));
            let status = take(stand_in.cast());
            if status != CUHOLD_OK {
                // SAFETY: it is the box above, and the library neither keeps nor deletes a tensor that it has refused.
                drop(unsafe { Box::from_raw(stand_in) });
            }
            status
        })
    }
}

unsafe extern "C-unwind" fn delete(stand_in: *mut c_void) {
    // SAFETY: `hand_over_tensor` made the box, and a deleter is called once.
    let StandIn { original, deleter, owner, .. } = *unsafe { Box::from_raw(stand_in.cast::<StandIn>()) };
    // SAFETY: the tensor was given to be deleted once. This frame has nothing left to drop, so it may be unwound.
    unsafe { deleter(original) };
    release(owner, CUHOLD_OK);
}

impl Drop for Loan {
    fn drop(&mut self) {
        loans().remove(&self.0);
    }
}

extern "C" fn release(owner: *mut c_void, state: cuhold_status) {
    let (queue, return_id) = ((owner.addr() >> 32) as u32, owner.addr() as u32);
    // A panic must not unwind into cuhold. The owner is then kept.
    let _ = std::panic::catch_unwind(|| Loan((queue, return_id)).end(state));
}

extern "C" fn hook(_: *mut c_void) {
    give_all_back();
}

/// If this thread has loans, shuts its instances down, and blocks until they are back. It is for the thread's end.
#[napi]
pub fn give_all_back() {
    // A panic must not unwind into Node.js, and there is nobody left to tell.
    let _ = std::panic::catch_unwind(|| {
        let Some(queue) = QUEUE.get() else { return };
        let has_loans = || loans().iter().any(|loan| loan.0 == queue);
        if has_loans() {
            exit_deadline::with_deadline_for_loans(|deadline| instance::shut_down_all_while(has_loans, deadline));
            loans().retain(|loan| loan.0 != queue);
        }
    });
}
