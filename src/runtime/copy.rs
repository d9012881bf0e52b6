//! Copies and fills that need no memory of the caller's, and the checking of ranges.

use super::state::Scope;
use super::stream::submit;
use super::table::Pinned;
use super::wait::Poll;
use crate::model::command::Command;
use crate::model::error::{Result, fail};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// To the GPU.
    Up,
    Down,
}

/// The start of a range in a buffer or a pinned buffer.
#[derive(Clone, Copy)]
pub struct Place {
    pub id: u64,
    pub offset: u64,
}

impl Place {
    #[inline]
    pub(super) fn within(self, noun: &str, address: u64, size: u64, bytes: u64) -> Result<u64> {
        let Self { id, offset } = self;
        if offset.checked_add(bytes).is_none_or(|end| end > size) {
            fail!(
                InvalidArgument,
                "{bytes} bytes at offset {offset} do not fit in the {noun} ({id:#x}) of {size} bytes"
            );
        }
        Ok(address + offset)
    }

    /// The address of `bytes` bytes here in a buffer.
    pub(super) fn on_device(self, scope: &mut Scope<'_>, bytes: u64) -> Result<u64> {
        let buffer = scope.buffer(self.id)?;
        self.within("buffer", buffer.address, buffer.bytes, bytes)
    }

    fn on_host(self, scope: &mut Scope<'_>, bytes: u64) -> Result<u64> {
        let pinned = scope.pinned(self.id)?;
        self.within("pinned buffer", pinned.address, pinned.bytes, bytes)
    }
}

/// Queues a command that writes to the buffer `to` and may read the buffer `from`. It follows the latest write to each,
/// and becomes the latest to `to`.
pub(super) fn write(
    scope: &mut Scope<'_>,
    stream: u64,
    to: u64,
    from: Option<u64>,
    command: Command<'_>,
) -> Result<Poll<()>> {
    let (mut after, mut owners) = (Vec::new(), Vec::new());
    for id in from.into_iter().chain([to]) {
        let buffer = scope.buffer(id)?;
        after.extend(buffer.written());
        owners.push(buffer.thing());
    }
    let pushed = scope.link.push_using(stream, &after, &owners, command);
    if let Poll::Ready(()) = pushed {
        let mark = scope.link.mark(stream);
        scope.buffer(to)?.set_written(mark);
    }
    note_use(scope, stream, from.into_iter().chain([to])).map(|()| pushed)
}

/// Queues a copy, of at least one byte, between a buffer and pinned memory at the executor's address `host`.
pub(super) fn across(
    scope: &mut Scope<'_>,
    stream: u64,
    direction: Direction,
    place: Place,
    host: u64,
    bytes: u64,
) -> Result<Poll<()>> {
    let device = place.on_device(scope, bytes)?;
    if direction == Direction::Up {
        return write(scope, stream, place.id, None, Command::Upload { to: device, from: host, bytes });
    }
    let buffer = scope.buffer(place.id)?;
    let (written, owner) = (buffer.written(), buffer.thing());
    let command = Command::Download { to: host, from: device, bytes };
    let pushed = scope.link.push_using(stream, written.as_slice(), &[owner], command);
    note_use(scope, stream, [place.id]).map(|()| pushed)
}

/// Notes that the stream's work so far uses these buffers. A push that found no room may yet have told of a failure.
pub(super) fn note_use(scope: &Scope<'_>, stream: u64, buffers: impl IntoIterator<Item = u64>) -> Result<()> {
    let end = scope.link.end_of(stream);
    buffers.into_iter().try_for_each(|id| scope.look_at_buffer(id).map(|buffer| buffer.uses.add(end, scope.link)))
}

pub fn pinned(stream: u64, direction: Direction, buffer: Place, pinned: Place, bytes: u64) -> Result<()> {
    submit(stream, |scope, number| {
        let (_, host) = (buffer.on_device(scope, bytes)?, pinned.on_host(scope, bytes)?);
        if bytes == 0 {
            return Ok(Poll::Ready(()));
        }
        if let Poll::Wait(wait) = accept_if_reported(scope, number, pinned.id)? {
            return Ok(Poll::Wait(wait));
        }
        let pushed = across(scope, number, direction, buffer, host, bytes)?;
        if let (Poll::Ready(()), Direction::Down) = (&pushed, direction) {
            let mut written = std::mem::take(&mut scope.pinned(pinned.id)?.written);
            written.retain(|copy| copy.mark.stream != number && !scope.link.is_reported(copy));
            written.push(scope.link.cover(number));
            scope.pinned(pinned.id)?.written = written;
        }
        Ok(pushed)
    })
}

/// A pinned buffer passes on what was spoilt only until a wait has told the host, which may then write to it unseen.
fn accept_if_reported(scope: &mut Scope<'_>, stream: u64, id: u64) -> Result<Poll<()>> {
    if !scope.link.channel.has_spoilt() {
        return Ok(Poll::Ready(()));
    }
    let Pinned { address, bytes, ref written, .. } = *scope.pinned(id)?;
    let written = written.clone();
    if !written.is_empty() && written.iter().all(|copy| scope.link.is_reported(copy)) {
        return Ok(scope.link.push(stream, &[], Some(Command::Accept { to: address, bytes })));
    }
    Ok(Poll::Ready(()))
}

pub fn between(stream: u64, to: Place, from: Place, bytes: u64) -> Result<()> {
    submit(stream, |scope, number| {
        let (target, origin) = (to.on_device(scope, bytes)?, from.on_device(scope, bytes)?);
        let command = Command::Copy { to: target, from: origin, bytes };
        if target.abs_diff(origin) < bytes {
            let (to, from) = (to.offset, from.offset);
            fail!(
                InvalidArgument,
                "the ranges of {bytes} bytes at {to} and {from} overlap; copy through another buffer"
            );
        }
        if bytes == 0 { Ok(Poll::Ready(())) } else { write(scope, number, to.id, Some(from.id), command) }
    })
}

pub fn fill(stream: u64, to: Place, bytes: u64, value: &[u8]) -> Result<()> {
    let size = value.len() as u64;
    if ![1, 2, 4, 8].contains(&size) {
        fail!(InvalidArgument, "a fill's value has 1, 2, 4 or 8 bytes, not {size}");
    }
    let value = value.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
    submit(stream, |scope, number| {
        let command = Command::Fill { to: to.on_device(scope, bytes)?, bytes, value, value_bytes: size as u8 };
        if !(to.offset | bytes).is_multiple_of(size) {
            let offset = to.offset;
            fail!(
                InvalidArgument,
                "the offset {offset} and the size {bytes} must be multiples of the value's {size} bytes"
            );
        }
        if bytes == 0 { Ok(Poll::Ready(())) } else { write(scope, number, to.id, None, command) }
    })
}
