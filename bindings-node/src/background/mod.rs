//! Runs the calls that may wait on the addon's threads, and posts each result to the caller's completion queue.

pub mod cancel;
pub mod completions;
pub mod threads;

use std::panic::{UnwindSafe, catch_unwind};

use self::cancel::cancellable;
use self::completions::{Completion, Value};
use crate::abi::{CUHOLD_ERR_INTERNAL, CUHOLD_ERR_OUT_OF_MEMORY};
use crate::convert::failure::{Failure, Outcome, Result};

/// Runs `call` on another thread, and posts its outcome.
pub fn start(
    queue: u32,
    call_id: u32,
    call: impl FnOnce() -> Outcome<Value> + Send + UnwindSafe + 'static,
) -> Result<()> {
    start_with_completion(queue, call_id, move || Some(Completion::new(call_id, call())))
}

/// The same, for a call that would hold up others, or waste much, if it went on after its caller had given up.
pub fn start_cancellable(
    queue: u32,
    call_id: u32,
    call: impl FnOnce() -> Outcome<Value> + Send + UnwindSafe + 'static,
) -> Result<()> {
    start(queue, call_id, cancellable(queue, call_id, call))
}

/// Runs `call` on another thread, and posts the completion that it gives, if any.
pub fn start_with_completion(
    queue: u32,
    call_id: u32,
    call: impl FnOnce() -> Option<Completion> + Send + UnwindSafe + 'static,
) -> Result<()> {
    let task = move || {
        let completion = catch_unwind(call).unwrap_or_else(|_| {
            let failure = Failure::new(CUHOLD_ERR_INTERNAL, "the Node.js addon panicked; please report this");
            Some(Completion::new(call_id, Err(failure)))
        });
        if let Some(completion) = completion {
            completions::post(queue, completion);
        }
    };
    threads::submit(Box::new(task))
        .map_err(|error| Failure::new(CUHOLD_ERR_OUT_OF_MEMORY, format!("cannot start a thread: {error}")).into())
}
