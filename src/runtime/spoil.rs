//! The host's say in which buffers are spoilt. The executor keeps the account: see `executor::spoilt`.

use super::copy::{Place, write};
use super::instance::with;
use super::stream::submit;
use super::wait::Poll;
use crate::model::command::Command;
use crate::model::error::{Error, Result, Status};
use crate::model::id::Kind;

pub fn accept(stream: u64, id: u64) -> Result<()> {
    submit(stream, |scope, number| {
        let buffer = scope.buffer(id)?;
        let (to, bytes) = (buffer.address, buffer.bytes);
        if bytes == 0 { Ok(Poll::Ready(())) } else { write(scope, number, id, None, Command::Accept { to, bytes }) }
    })
}

pub fn spoil(stream: u64, place: Place, bytes: u64, cause: Error) -> Result<()> {
    with(stream, Kind::Stream, |scope| {
        let (number, to) = (scope.stream(stream)?.number, place.on_device(scope, bytes)?);
        let buffer = scope.buffer(place.id)?;
        let (written, owner) = (buffer.written(), buffer.thing());
        scope.link.spoil(number, written, owner, to, bytes, &for_readers(cause));
        Ok(())
    })
}

/// A later read gives the cause's status, unless that would say something false of the read itself: that it may be
/// tried again, or that its handle or its device is gone.
pub(super) fn for_readers(cause: Error) -> Error {
    use Status::*;
    match cause.status {
        Timeout | Closed | Stale | DeviceLost | Forked | Exiting | WouldDeadlock => {
            Error { status: Cancelled, ..cause }
        }
        _ => cause,
    }
}
