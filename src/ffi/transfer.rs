//! Copies to and from the host's memory, for hosts that must not wait.

use std::ffi::c_void;

use super::boundary::{boundary, output};
use super::handles::{cuhold_buffer, cuhold_pinned, cuhold_stream, cuhold_transfer};
use super::status::cuhold_status;
use crate::runtime::ops::{Direction, Place, transfer};

/// All of the transfer is in its stream: work submitted from now on comes after it.
pub const CUHOLD_TRANSFER_QUEUED: u32 = 1;
/// The transfer has finished with the caller's memory. Close it.
pub const CUHOLD_TRANSFER_DONE: u32 = 2;
/// The transfer needs the GPU to advance first. A watch on it says when to step again.
pub const CUHOLD_TRANSFER_BLOCKED: u32 = 4;

/// Starts what cuhold_upload does, for an event loop to advance with cuhold_transfer_step. Never waits.
///
/// Nothing is queued until the first step. Keep the stream and the buffer open until the transfer is done. Closing the
/// transfer before it is QUEUED abandons it, and spoils the buffer: see cuhold_buffer_accept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_upload_begin(
    stream: cuhold_stream,
    to: cuhold_buffer,
    offset: u64,
    bytes: u64,
    out: *mut cuhold_transfer,
) -> cuhold_status {
    boundary("cuhold_upload_begin", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = transfer::begin(stream.id, Direction::Up, Place { id: to.id, offset }, bytes)?;
        Ok(())
    })
}

/// Starts what cuhold_download does, in the same way as cuhold_upload_begin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_download_begin(
    stream: cuhold_stream,
    from: cuhold_buffer,
    offset: u64,
    bytes: u64,
    out: *mut cuhold_transfer,
) -> cuhold_status {
    boundary("cuhold_download_begin", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = transfer::begin(stream.id, Direction::Down, Place { id: from.id, offset }, bytes)?;
        Ok(())
    })
}

/// cuhold_upload_pinned as a transfer, which is DONE once the GPU has read the pinned buffer. Closing it before then
/// spoils the buffer, and does not stop the copy. Its steps need no `memory`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_upload_pinned_begin(
    stream: cuhold_stream,
    to: cuhold_buffer,
    to_offset: u64,
    from: cuhold_pinned,
    from_offset: u64,
    bytes: u64,
    out: *mut cuhold_transfer,
) -> cuhold_status {
    boundary("cuhold_upload_pinned_begin", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        let (to, from) = (Place { id: to.id, offset: to_offset }, Place { id: from.id, offset: from_offset });
        out.id = transfer::begin_pinned(stream.id, Direction::Up, to, from, bytes)?;
        Ok(())
    })
}

/// cuhold_download_pinned as a transfer, which is DONE once the bytes are there. A step fails if `from` is spoilt, and
/// does not report the stream's other failures. Closing it does not stop the copy. Its steps need no `memory`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_download_pinned_begin(
    stream: cuhold_stream,
    from: cuhold_buffer,
    from_offset: u64,
    to: cuhold_pinned,
    to_offset: u64,
    bytes: u64,
    out: *mut cuhold_transfer,
) -> cuhold_status {
    boundary("cuhold_download_pinned_begin", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        let (from, to) = (Place { id: from.id, offset: from_offset }, Place { id: to.id, offset: to_offset });
        out.id = transfer::begin_pinned(stream.id, Direction::Down, from, to, bytes)?;
        Ok(())
    })
}

/// Advances a transfer until it is done, it is blocked, or about `slice_us` microseconds have passed, and gives its
/// `CUHOLD_TRANSFER_*` flags. With neither DONE nor BLOCKED, step again when convenient. Never sleeps waiting for the
/// GPU. A step moves at least one piece, of up to 4 MiB, if it can.
///
/// `memory` is the start of the caller's whole range, not of what remains. It may move between steps, and is touched
/// only during the call. One thread steps a transfer at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_transfer_step(
    transfer: cuhold_transfer,
    memory: *mut c_void,
    slice_us: u32,
    out: *mut u32,
) -> cuhold_status {
    boundary("cuhold_transfer_step", || {
        // SAFETY: each is NULL or valid, `memory` for the transfer's size, as the header requires.
        let (out, step) = unsafe { (output(out, "out")?, transfer::step(transfer.id, memory.cast(), slice_us)?) };
        let flag = |set, flag| if set { flag } else { 0 };
        *out = flag(step.queued, CUHOLD_TRANSFER_QUEUED)
            | flag(step.done, CUHOLD_TRANSFER_DONE)
            | flag(step.blocked, CUHOLD_TRANSFER_BLOCKED);
        Ok(())
    })
}
