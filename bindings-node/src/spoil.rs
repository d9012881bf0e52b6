//! Spoilt buffers.

use napi_derive::napi;

use crate::abi::*;
use crate::failure::{Result, at_once, check};
use crate::values::{Id, c_string};

/// False when the stream has no room.
#[napi(catch_unwind)]
pub fn accept(stream: Id, buffer: Id) -> Result<bool> {
    at_once(cuhold_buffer_accept(cuhold_stream { id: stream.0 }, cuhold_buffer { id: buffer.0 }))
}

/// `code` is a status's name. Any other stands for a cancellation.
#[napi(catch_unwind)]
pub fn spoil(stream: Id, buffer: Id, offset: f64, bytes: f64, code: String, message: String) -> Result<()> {
    let (stream, buffer) = (cuhold_stream { id: stream.0 }, cuhold_buffer { id: buffer.0 });
    // SAFETY: a status's name is static, and ends with a NUL.
    let is_named = |&status: &_| unsafe { std::ffi::CStr::from_ptr(cuhold_status_name(status)) }.to_str() == Ok(&code);
    let status = (CUHOLD_ERR_INVALID_ARGUMENT..CUHOLD_ERR_CANCELLED).find(is_named).unwrap_or(CUHOLD_ERR_CANCELLED);
    let message = c_string(&message.replace('\0', " "), "a message")?;
    // SAFETY: the message is a local, and ends with a NUL.
    Ok(check(unsafe { cuhold_buffer_spoil(stream, buffer, offset as u64, bytes as u64, status, message.as_ptr()) })?)
}
