//! Watches, which post a completion when a condition holds for a handle.

use std::ffi::{CStr, CString, c_void};

use napi_derive::napi;

use crate::abi::*;
use crate::background::completions::post;
use crate::background::completions::{Completion, Value};
use crate::convert::failure::{Result, check};
use crate::convert::values::Id;

/// `when` is a `CUHOLD_WHEN_*`. Gives the watch's handle, and closing that cancels it.
#[napi(catch_unwind)]
pub fn watch(queue: u32, call_id: u32, handle: Id, when: u32) -> Result<Id> {
    // The context is no pointer: it holds the two numbers.
    let context = std::ptr::without_provenance_mut((queue as usize) << 32 | call_id as usize);
    let mut watch = cuhold_watch { id: 0 };
    // SAFETY: `fired` never reads through its context, and the addon is never unloaded.
    check(unsafe { cuhold_watch_callback(handle.0, when, Some(fired), context, &mut watch) })?;
    Ok(Id(watch.id))
}

/// Answers a watch for `CUHOLD_WHEN_RESTORING`. It does nothing if no restart is waiting for that any more.
#[napi(catch_unwind)]
pub fn report_restored(watch: Id, failure: Option<String>) {
    let failure = failure.map(|text| CString::new(text.replace('\0', "")).unwrap_or_default());
    let text = failure.as_deref().map_or(std::ptr::null(), CStr::as_ptr);
    // SAFETY: the text is null, or ends with a NUL.
    unsafe { cuhold_watch_restored(cuhold_watch { id: watch.0 }, text) };
}

extern "C" fn fired(context: *mut c_void, status: cuhold_status) {
    let queue = (context.addr() >> 32) as u32;
    let call_id = context.addr() as u32;
    // A panic must not unwind into cuhold. The promise then ends at its deadline.
    let _ = std::panic::catch_unwind(|| post(queue, Completion::new(call_id, check(status).map(Value::Nothing))));
}
