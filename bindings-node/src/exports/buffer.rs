//! Allocating, filling, copying and spoiling buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use napi_derive::napi;

use crate::abi::*;
use crate::background::completions::{Completion, Value};
use crate::background::threads::spin_while;
use crate::background::{start_cancellable, start_with_completion};
use crate::convert::failure::{Result, at_once, check};
use crate::convert::values::{Id, Memory, c_string};

#[napi]
#[allow(non_camel_case_types)]
#[derive(Clone, Copy)]
pub enum Allocation {
    zeroed,
    uninitialised,
    durable,
}

/// Most allocations take far less than a wake-up. One that is made within `poll_us` is returned, and has no completion.
#[napi(catch_unwind)]
pub fn alloc(queue: u32, call_id: u32, device: Id, bytes: f64, kind: Allocation, poll_us: u32) -> Result<Option<Id>> {
    // The handover holds one of these, or else the buffer's id. No handle has either as its id.
    const POLLING: u64 = 0;
    const NOT_POLLING: u64 = u64::MAX;
    let handover = Arc::new(AtomicU64::new(if poll_us > 0 { POLLING } else { NOT_POLLING }));
    let shared = handover.clone();
    start_with_completion(queue, call_id, move || {
        let alloc = match kind {
            Allocation::zeroed => cuhold_buffer_alloc,
            Allocation::uninitialised => cuhold_buffer_alloc_uninit,
            Allocation::durable => cuhold_buffer_alloc_durable,
        };
        let mut buffer = cuhold_buffer { id: 0 };
        // SAFETY: the output is a local.
        let outcome = check(unsafe { alloc(cuhold_device { id: device.0 }, bytes as u64, &mut buffer) });
        if outcome.is_ok() && shared.compare_exchange(POLLING, buffer.id, SeqCst, SeqCst).is_ok() {
            return None;
        }
        Some(Completion::new(call_id, outcome.map(|()| Value::Handle(Id(buffer.id)))))
    })?;
    spin_while(Duration::from_micros(poll_us.into()), || handover.load(SeqCst) == POLLING);
    match handover.swap(NOT_POLLING, SeqCst) {
        POLLING | NOT_POLLING => Ok(None),
        id => Ok(Some(Id(id))),
    }
}

/// Gives null unless the library can make it without waiting.
#[cfg_attr(feature = "types", napi)]
pub fn alloc_at_once(device: Id, bytes: f64, zeroed: bool) -> Result<Option<Id>> {
    let (device, mut buffer) = (cuhold_device { id: device.0 }, cuhold_buffer { id: 0 });
    // SAFETY: the output is a local.
    check(unsafe { cuhold_buffer_alloc_at_once(device, bytes as u64, zeroed.into(), &mut buffer) })?;
    Ok((buffer.id != 0).then_some(Id(buffer.id)))
}

#[napi(catch_unwind)]
pub fn buffer_size(buffer: Id) -> Result<f64> {
    let mut bytes = 0;
    // SAFETY: the output is a local.
    check(unsafe { cuhold_buffer_size(cuhold_buffer { id: buffer.0 }, &mut bytes) })?;
    Ok(bytes as f64)
}

#[napi(catch_unwind)]
pub fn fill(stream: Id, to: Id, offset: f64, bytes: f64, value: &[u8]) -> Result<bool> {
    let (stream, to) = (cuhold_stream { id: stream.0 }, cuhold_buffer { id: to.0 });
    // SAFETY: the value is a slice of that size.
    at_once(unsafe { cuhold_fill(stream, to, offset as u64, bytes as u64, value.as_ptr().cast(), value.len()) })
}

#[napi(catch_unwind)]
pub fn copy(stream: Id, to: Id, to_offset: f64, from: Id, from_offset: f64, bytes: f64) -> Result<bool> {
    let stream = cuhold_stream { id: stream.0 };
    let (to, from) = (cuhold_buffer { id: to.0 }, cuhold_buffer { id: from.0 });
    at_once(cuhold_copy(stream, to, to_offset as u64, from, from_offset as u64, bytes as u64))
}

#[cfg_attr(feature = "types", napi)]
pub fn begin_transfer(stream: Id, buffer: Id, offset: f64, bytes: f64, upload: bool) -> Result<Id> {
    let begin = if upload { cuhold_upload_begin } else { cuhold_download_begin };
    let (stream, buffer) = (cuhold_stream { id: stream.0 }, cuhold_buffer { id: buffer.0 });
    let mut transfer = cuhold_transfer { id: 0 };
    // SAFETY: the output is a local.
    check(unsafe { begin(stream, buffer, offset as u64, bytes as u64, &mut transfer) })?;
    Ok(Id(transfer.id))
}

/// `bytes` is what the transfer spans of the array. Gives `CUHOLD_TRANSFER_*` flags.
#[cfg_attr(feature = "types", napi)]
pub fn step_transfer(transfer: Id, array: Memory, bytes: f64, slice_us: u32) -> Result<u32> {
    let address = array.covering(bytes as usize)?;
    let mut flags = 0;
    // SAFETY: the array covers the transfer, only this thread can take its bytes away, and cuhold touches them only
    // during the call. The output is a local.
    check(unsafe { cuhold_transfer_step(cuhold_transfer { id: transfer.0 }, address, slice_us, &mut flags) })?;
    Ok(flags)
}

/// One end of a copy between GPUs.
#[napi(object, object_to_js = false)]
pub struct CopyEnd {
    pub stream: Id,
    pub buffer: Id,
    pub offset: f64,
}

#[napi(catch_unwind)]
pub fn copy_across(queue: u32, call_id: u32, to: CopyEnd, from: CopyEnd, bytes: f64, timeout_ms: u32) -> Result<()> {
    start_cancellable(queue, call_id, move || {
        let status = cuhold_copy_across(
            cuhold_stream { id: to.stream.0 },
            cuhold_buffer { id: to.buffer.0 },
            to.offset as u64,
            cuhold_stream { id: from.stream.0 },
            cuhold_buffer { id: from.buffer.0 },
            from.offset as u64,
            bytes as u64,
            timeout_ms,
        );
        check(status).map(Value::Nothing)
    })
}

#[napi(catch_unwind)]
pub fn accept(stream: Id, buffer: Id) -> Result<bool> {
    at_once(cuhold_buffer_accept(cuhold_stream { id: stream.0 }, cuhold_buffer { id: buffer.0 }))
}

#[napi(catch_unwind)]
pub fn spoil(stream: Id, buffer: Id, offset: f64, bytes: f64, status: i32, message: String) -> Result<()> {
    let (stream, buffer) = (cuhold_stream { id: stream.0 }, cuhold_buffer { id: buffer.0 });
    let message = c_string(&message.replace('\0', " "), "a message")?;
    // SAFETY: the message is a local, and ends with a NUL.
    Ok(check(unsafe { cuhold_buffer_spoil(stream, buffer, offset as u64, bytes as u64, status, message.as_ptr()) })?)
}
