//! Copies between GPUs. They pass through the host, since the two may be driven from different processes.

use std::ptr::NonNull;

use super::spoil::spoil;
use super::transfer;
use crate::executor::SPOILT_ADVICE;
use crate::model::error::{Error, Result, fail};
use crate::model::id::Kind;
use crate::model::work::rows::Rows;
use crate::os::memory::Mapping;
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::place::{Direction, Place};
use crate::runtime::instance::with;

const PIECE: u64 = 8 << 20;

/// Each end is a stream, and a place in a buffer of that stream's GPU.
pub fn copy(to: (u64, Place), from: (u64, Place), bytes: u64, timeout_ms: u32) -> Result<()> {
    let deadline = Deadline::new(timeout_ms)?;
    for (stream, place) in [to, from] {
        with(stream, Kind::Stream, |scope| scope.address_of(place, bytes))?;
    }
    if to.1.id == from.1.id {
        fail!(InvalidArgument, "both ends are in one buffer; use cuhold_copy");
    }
    pass_through_host(to, from, bytes, &deadline).inspect_err(|Error { status, message }| {
        let message = format!("a copy from another device failed: {}", message.trim_end_matches(SPOILT_ADVICE));
        // This fails only if the buffer, the stream or the device is gone.
        let _ = spoil(to.0, to.1, bytes, Error { status: *status, message });
    })
}

fn pass_through_host(to: (u64, Place), from: (u64, Place), bytes: u64, deadline: &Deadline) -> Result<()> {
    let memory = Mapping::new(bytes.min(PIECE) as usize)?.for_pinning();
    let start = NonNull::new(memory.start()).expect("a mapping is not at address 0");
    for done in (0..bytes).step_by(PIECE as usize) {
        for (direction, (stream, place)) in [(Direction::Down, from), (Direction::Up, to)] {
            let place = Place { offset: place.offset + done, ..place };
            if direction == Direction::Up {
                // A loss between two pieces must not leave a durable buffer looking whole.
                with(place.id, Kind::Buffer, |scope| {
                    scope.buffer(place.id).map(|it| it.doubt(place.offset, bytes - done))
                })?;
            }
            // SAFETY: the mapping holds a piece, and is ours alone.
            unsafe {
                transfer::run_until(stream, direction, place, start, Rows::line(PIECE.min(bytes - done)), deadline)
            }?;
        }
    }
    Ok(())
}
