//! Pinned buffers, and their memory.

use napi_derive::napi;

use crate::abi::*;
use crate::background::completions::Value;
use crate::background::start;
use crate::convert::external::{External, Kept};
use crate::convert::failure::{Result, check};
use crate::convert::values::{Id, Memory};

/// `owner` is a device, or else a pool.
#[napi(catch_unwind)]
pub fn alloc_pinned(queue: u32, call_id: u32, owner: Id, bytes: f64, is_for_pool: bool) -> Result<()> {
    start(queue, call_id, move || {
        let mut pinned = cuhold_pinned { id: 0 };
        // SAFETY: the output is a local.
        check(unsafe {
            match is_for_pool {
                true => cuhold_pool_pinned_alloc(cuhold_pool { id: owner.0 }, bytes as u64, &mut pinned),
                false => cuhold_pinned_alloc(cuhold_device { id: owner.0 }, bytes as u64, &mut pinned),
            }
        })?;
        Ok(Value::Handle(Id(pinned.id)))
    })
}

/// `bytes` is the size that it was allocated with, and not 0. Gives null where external buffers are forbidden.
#[napi(catch_unwind, ts_return_type = "ArrayBuffer | null")]
pub fn pinned_memory(pinned: Id, bytes: f64, is_finalized_early: bool) -> Result<External> {
    Ok(External { memory: Kept::new(pinned.0)?, bytes: bytes as usize, is_finalized_early })
}

/// For an array that only mirrors a pinned buffer: copies it to a range of that, which holds it, or back.
#[napi(catch_unwind)]
pub fn copy_mirror(pinned: Id, offset: f64, array: Memory, bytes: f64, is_back: bool) -> Result<()> {
    let memory = Kept::new(pinned.0)?;
    let mirror = array.covering(bytes as usize)?.cast::<u8>();
    // SAFETY: both have that many bytes, and stay during the call. No work uses the range.
    unsafe {
        let range = memory.start().add(offset as usize);
        let (from, to) = if is_back { (range, mirror) } else { (mirror, range) };
        to.copy_from_nonoverlapping(from, bytes as usize);
    }
    Ok(())
}

#[cfg_attr(feature = "types", napi)]
pub fn begin_pinned_transfer(
    stream: Id,
    buffer: Id,
    offset: f64,
    bytes: f64,
    upload: bool,
    pinned: Id,
    pinned_offset: f64,
) -> Result<Id> {
    let begin = if upload { cuhold_upload_pinned_begin } else { cuhold_download_pinned_begin };
    let (stream, buffer) = (cuhold_stream { id: stream.0 }, cuhold_buffer { id: buffer.0 });
    let pinned = cuhold_pinned { id: pinned.0 };
    let mut transfer = cuhold_transfer { id: 0 };
    // SAFETY: the output is a local.
    check(unsafe { begin(stream, buffer, offset as u64, pinned, pinned_offset as u64, bytes as u64, &mut transfer) })?;
    Ok(Id(transfer.id))
}

/// Gives `CUHOLD_TRANSFER_*` flags.
#[cfg_attr(feature = "types", napi)]
pub fn step_pinned_transfer(transfer: Id) -> Result<u32> {
    let mut flags = 0;
    // SAFETY: such a transfer takes no memory. The output is a local.
    check(unsafe { cuhold_transfer_step(cuhold_transfer { id: transfer.0 }, std::ptr::null_mut(), 0, &mut flags) })?;
    Ok(flags)
}
