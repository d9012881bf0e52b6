//! What all handles share: closing, checking, labels, and the list of those that are open.

use std::ffi::{CStr, c_void};

use napi_derive::napi;

use crate::abi::*;
use crate::convert::failure::{Failure, Result, check};
use crate::convert::values::{Id, c_string};

/// False if the handle was closed already, as by its instance's shutdown.
#[cfg_attr(feature = "types", napi)]
pub fn close(handle: Id) -> Result<bool> {
    match cuhold_close(handle.0) {
        CUHOLD_ERR_CLOSED => Ok(false),
        status => {
            check(status)?;
            Ok(true)
        }
    }
}

/// Why the handle cannot be used now, if it cannot.
#[napi(catch_unwind)]
pub fn check_handle(handle: Id) -> Option<Failure> {
    check(cuhold_check(handle.0)).err()
}

#[cfg_attr(feature = "types", napi)]
pub fn is_stale(handle: Id) -> Result<bool> {
    Ok(cuhold_check(handle.0) == CUHOLD_ERR_STALE)
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct HandleInfo {
    pub id: Id,
    pub kind: String,
    pub label: String,
    pub bytes: f64,
    pub ordinal: Option<u32>,
    pub stale: bool,
    pub durable: bool,
}

#[napi(catch_unwind)]
pub fn label_handle(handle: Id, label: String) -> Result<()> {
    let label = c_string(&label, "a label")?;
    // SAFETY: the label ends with a NUL.
    Ok(check(unsafe { cuhold_handle_label(handle.0, label.as_ptr()) })?)
}

#[napi(catch_unwind)]
pub fn list_handles(instance: Id) -> Result<Vec<HandleInfo>> {
    unsafe extern "C" fn add(list: *mut c_void, handle: *const cuhold_handle_info) {
        // SAFETY: the context is the list below, and the handle and its texts are valid during the call.
        unsafe {
            let cuhold_handle_info { id, kind, label, bytes, ordinal, is_stale, is_durable, .. } = *handle;
            (*list.cast::<Vec<HandleInfo>>()).push(HandleInfo {
                id: Id(id),
                kind: CStr::from_ptr(kind).to_string_lossy().into(),
                label: CStr::from_ptr(label).to_string_lossy().into(),
                bytes: bytes as f64,
                ordinal: ordinal.try_into().ok(),
                stale: is_stale != 0,
                durable: is_durable != 0,
            });
        }
    }
    let mut list = Vec::<HandleInfo>::new();
    // SAFETY: the list outlives the call, which runs `add` on this thread.
    check(unsafe { cuhold_handle_list(cuhold_instance { id: instance.0 }, Some(add), (&raw mut list).cast()) })?;
    Ok(list)
}
