//! The calls that never wait. Those that queue work give false when the stream has no room, and polls when the work
//! is not done.

use std::ffi::{CStr, CString};

use napi::Env;
use napi_derive::napi;

use crate::abi::*;
use crate::failure::{Failure, Result, at_once, check};
use crate::records::{Health, KernelProperties, Properties};
use crate::values::{Id, Memory, c_string};

/// False if the handle was closed already, as by its instance's shutdown.
pub fn close(handle: Id) -> Result<bool> {
    match cuhold_close(handle.0) {
        CUHOLD_ERR_CLOSED => Ok(false),
        status => Ok(check(status).map(|()| true)?),
    }
}

/// Why the handle cannot be used now, if it cannot.
#[napi(catch_unwind)]
pub fn check_handle(handle: Id) -> Option<Failure> {
    check(cuhold_check(handle.0)).err()
}

/// What `os.totalmem` gives, for which Deno wants a permission of its own.
#[napi(catch_unwind)]
pub fn machine_bytes() -> f64 {
    unsafe extern "C" {
        safe fn get_phys_pages() -> std::ffi::c_long;
        safe fn getpagesize() -> std::ffi::c_int;
    }
    get_phys_pages() as f64 * f64::from(getpagesize())
}

/// Tells the garbage collector of memory that it cannot see.
#[napi(catch_unwind)]
pub fn adjust_external_memory(env: Env, bytes: i64) -> napi::Result<()> {
    env.adjust_external_memory(bytes).map(drop)
}

#[napi(catch_unwind)]
pub fn device_properties(device: Id) -> Result<Properties> {
    let mut info = sized!(cuhold_device_info);
    // SAFETY: the output is a local.
    check(unsafe { cuhold_device_properties(cuhold_device { id: device.0 }, &mut info) })?;
    Ok(info.into())
}

#[napi(catch_unwind)]
pub fn health(device: Id) -> Result<Health> {
    let mut health = sized!(cuhold_health);
    // SAFETY: the output is a local.
    check(unsafe { cuhold_device_health(cuhold_device { id: device.0 }, &mut health) })?;
    Ok(health.into())
}

#[napi(catch_unwind)]
pub fn abort(device: Id) -> Result<()> {
    Ok(check(cuhold_device_abort(cuhold_device { id: device.0 }))?)
}

#[napi(catch_unwind)]
pub fn poll_device(device: Id) -> Result<bool> {
    at_once(cuhold_device_wait(cuhold_device { id: device.0 }, 0))
}

pub fn poll_stream(stream: Id) -> Result<bool> {
    at_once(cuhold_stream_wait(cuhold_stream { id: stream.0 }, 0))
}

#[napi(catch_unwind)]
pub fn poll_event(event: Id) -> Result<bool> {
    at_once(cuhold_event_wait(cuhold_event { id: event.0 }, 0))
}

#[napi(catch_unwind)]
pub fn create_event(device: Id) -> Result<Id> {
    let mut event = cuhold_event { id: 0 };
    // SAFETY: the output is a local.
    check(unsafe { cuhold_event_create(cuhold_device { id: device.0 }, &mut event) })?;
    Ok(Id(event.id))
}

#[napi(catch_unwind)]
pub fn record_event(stream: Id, event: Id) -> Result<bool> {
    at_once(cuhold_event_record(cuhold_event { id: event.0 }, cuhold_stream { id: stream.0 }))
}

#[napi(catch_unwind)]
pub fn wait_event(stream: Id, event: Id) -> Result<bool> {
    at_once(cuhold_stream_wait_event(cuhold_stream { id: stream.0 }, cuhold_event { id: event.0 }))
}

#[napi(catch_unwind)]
pub fn find_kernel(module: Id, name: String) -> Result<Id> {
    let name = c_string(&name, "a kernel's name")?;
    let mut kernel = cuhold_kernel { id: 0 };
    // SAFETY: both are locals, and the name ends with a NUL.
    check(unsafe { cuhold_module_kernel(cuhold_module { id: module.0 }, name.as_ptr(), &mut kernel) })?;
    Ok(Id(kernel.id))
}

#[napi(catch_unwind)]
pub fn kernel_properties(kernel: Id) -> Result<KernelProperties> {
    let mut info = sized!(cuhold_kernel_info);
    // SAFETY: the output is a local.
    check(unsafe { cuhold_kernel_properties(cuhold_kernel { id: kernel.0 }, &mut info) })?;
    Ok(info.into())
}

#[napi(catch_unwind)]
pub fn buffer_size(buffer: Id) -> Result<f64> {
    let mut bytes = 0;
    // SAFETY: the output is a local.
    check(unsafe { cuhold_buffer_size(cuhold_buffer { id: buffer.0 }, &mut bytes) })?;
    Ok(bytes as f64)
}

/// For messages: the name of a kernel's parameter, or of one of the pool's kernel with this name. Empty if not known.
#[napi(catch_unwind)]
pub fn parameter_name(owner: Id, in_pool: Option<String>, index: u32) -> String {
    let (mut name, index) = ([0_u8; 256], index as usize);
    let (to, room) = (name.as_mut_ptr().cast(), name.len());
    // SAFETY: the output is a local of that size, and the kernel's name ends with a NUL.
    unsafe {
        match in_pool.map(|kernel| CString::new(kernel).unwrap_or_default()) {
            Some(kernel) => cuhold_pool_parameter_name(cuhold_pool { id: owner.0 }, kernel.as_ptr(), index, to, room),
            None => cuhold_kernel_parameter_name(cuhold_kernel { id: owner.0 }, index, to, room),
        }
    };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

#[napi(catch_unwind)]
pub fn fill(stream: Id, to: Id, offset: f64, bytes: f64, value: &[u8]) -> Result<bool> {
    let (stream, to) = (cuhold_stream { id: stream.0 }, cuhold_buffer { id: to.0 });
    // SAFETY: the value is a slice of that size.
    at_once(unsafe { cuhold_fill(stream, to, offset as u64, bytes as u64, value.as_ptr().cast(), value.len()) })
}

#[napi(catch_unwind)]
pub fn copy(stream: Id, to: Id, to_offset: f64, from: Id, from_offset: f64, bytes: f64) -> Result<bool> {
    let (stream, to, from) = (cuhold_stream { id: stream.0 }, cuhold_buffer { id: to.0 }, cuhold_buffer { id: from.0 });
    at_once(cuhold_copy(stream, to, to_offset as u64, from, from_offset as u64, bytes as u64))
}

pub fn begin_transfer(stream: Id, buffer: Id, offset: f64, bytes: f64, upload: bool) -> Result<Id> {
    let begin = if upload { cuhold_upload_begin } else { cuhold_download_begin };
    let (stream, buffer) = (cuhold_stream { id: stream.0 }, cuhold_buffer { id: buffer.0 });
    let mut transfer = cuhold_transfer { id: 0 };
    // SAFETY: the output is a local.
    check(unsafe { begin(stream, buffer, offset as u64, bytes as u64, &mut transfer) })?;
    Ok(Id(transfer.id))
}

#[napi]
pub const QUEUED: u32 = CUHOLD_TRANSFER_QUEUED;
#[napi]
pub const DONE: u32 = CUHOLD_TRANSFER_DONE;
#[napi]
pub const BLOCKED: u32 = CUHOLD_TRANSFER_BLOCKED;

/// `bytes` is the size that the transfer was begun with. Gives the flags above.
pub fn step_transfer(transfer: Id, array: Memory, bytes: f64, slice_us: u32) -> Result<u32> {
    let (start, mut flags) = (array.covering(bytes as usize)?, 0);
    // SAFETY: the array covers the transfer, only this thread can take its bytes away, and cuhold touches them only
    // during the call. The output is a local.
    check(unsafe { cuhold_transfer_step(cuhold_transfer { id: transfer.0 }, start, slice_us, &mut flags) })?;
    Ok(flags)
}
