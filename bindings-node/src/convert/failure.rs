//! Statuses as errors.

use std::ffi::CStr;

use napi_derive::napi;

use crate::abi::*;

/// What an export returns. It is thrown as an `Error` whose `code` is the status's name.
pub type Result<T> = napi::Result<T, String>;

/// What a call gives on any thread.
pub type Outcome<T> = std::result::Result<T, Failure>;

/// A failure that holds nothing of JavaScript's, so that any thread may make it.
#[napi(object, object_from_js = false)]
pub struct Failure {
    #[napi(ts_type = "api.ErrorCode")]
    pub code: String,
    pub message: String,
}

impl Failure {
    pub fn new(status: cuhold_status, message: impl Into<String>) -> Self {
        // SAFETY: a status's name is static, and ends with a NUL.
        let name = unsafe { CStr::from_ptr(cuhold_status_name(status)) };
        Self { code: name.to_string_lossy().into(), message: message.into() }
    }
}

impl From<Failure> for napi::Error<String> {
    fn from(failure: Failure) -> Self {
        Self::new(failure.code, failure.message)
    }
}

/// Call it before this thread's next call into cuhold, which could replace the message.
#[inline]
pub fn check(status: cuhold_status) -> Outcome<()> {
    if status == CUHOLD_OK { Ok(()) } else { Err(last_failure(status)) }
}

#[cold]
fn last_failure(status: cuhold_status) -> Failure {
    // SAFETY: never NULL, and valid until this thread's next failing call.
    let text = unsafe { CStr::from_ptr(cuhold_last_error()) }.to_string_lossy();
    // The message starts with the name of a C function, which the script did not call.
    Failure::new(status, text.split_once(": ").map_or(&*text, |(_, reason)| reason))
}

/// Checks the status of a call that was given a timeout of 0. False if it would have had to wait.
#[inline]
pub fn at_once(status: cuhold_status) -> Result<bool> {
    if status == CUHOLD_ERR_TIMEOUT {
        return Ok(false);
    }
    check(status)?;
    Ok(true)
}
