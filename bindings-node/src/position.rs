//! Positions in streams. They count bytes of commands, and so stay far below 2^53.

use napi_derive::napi;

use crate::abi::*;
use crate::failure::{Result, at_once, check};
use crate::values::Id;

/// None if the stream's work has gone with its device or its instance.
pub fn stream_position(stream: Id) -> Result<Option<f64>> {
    let mut position = 0;
    // SAFETY: the output is a local.
    match unsafe { cuhold_stream_position(cuhold_stream { id: stream.0 }, &mut position) } {
        CUHOLD_ERR_DEVICE_LOST | CUHOLD_ERR_STALE | CUHOLD_ERR_CLOSED => Ok(None),
        status => Ok(check(status).map(|()| Some(position as f64))?),
    }
}

/// False if the stream has no room.
pub fn follow(stream: Id, other: Id, position: f64) -> Result<bool> {
    at_once(cuhold_stream_follow(cuhold_stream { id: stream.0 }, cuhold_stream { id: other.0 }, position as u64))
}

#[napi(catch_unwind)]
pub fn has_reached(stream: Id, position: f64) -> Result<bool> {
    let mut is_reached = 0;
    // SAFETY: the output is a local.
    check(unsafe { cuhold_stream_has_reached(cuhold_stream { id: stream.0 }, position as u64, &mut is_reached) })?;
    Ok(is_reached != 0)
}
