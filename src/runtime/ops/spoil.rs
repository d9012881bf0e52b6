//! Spoiling a buffer, and accepting a spoilt one. The executor knows which are: see `executor/server/spoilt.rs`.

use super::copy::write;
use super::stream::submit;
use crate::model::error::{Error, Result};
use crate::model::id::Kind;
use crate::model::work::command::Command;
use crate::runtime::handles::place::Place;
use crate::runtime::instance::with;
use crate::runtime::link::wait::Poll;

pub fn accept(stream: u64, id: u64) -> Result<()> {
    submit(stream, |scope, number| {
        let buffer = scope.buffer(id)?;
        let (to, bytes) = (buffer.address, buffer.bytes);
        if bytes == 0 { Ok(Poll::Ready(())) } else { write(scope, number, id, None, Command::Accept { to, bytes }) }
    })
}

pub fn spoil(stream: u64, place: Place, bytes: u64, cause: Error) -> Result<()> {
    with(stream, Kind::Stream, |scope| {
        let number = scope.stream(stream)?.number;
        let to = scope.address_of(place, bytes)?;
        let buffer = scope.buffer(place.id)?;
        let written = buffer.written();
        let owner = buffer.resource();
        scope.link.spoil(number, written, owner, to, bytes, cause);
        Ok(())
    })
}
