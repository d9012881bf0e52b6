//! Pitched copies that need no memory of the caller's.

use super::copy::{queue_pinned, write};
use super::stream::submit;
use crate::model::error::{Result, fail};
use crate::model::work::rows::{Copying, Rows, Way};
use crate::runtime::handles::pinned::Teller;
use crate::runtime::handles::place::{Direction, Place};
use crate::runtime::link::wait::Poll;

pub fn pinned(stream: u64, direction: Direction, buffer: Place, pinned: Place, rows: Rows) -> Result<()> {
    submit(stream, |scope, number| queue_pinned(scope, number, direction, buffer, pinned, rows, Teller::Wait))
}

pub fn between(stream: u64, to: Place, from: Place, rows: Rows) -> Result<()> {
    submit(stream, |scope, number| {
        let target = scope.address_of(to, rows.extent(rows.to))?;
        let origin = scope.address_of(from, rows.extent(rows.from))?;
        if rows.overlaps(target, origin) {
            let (to, from) = (to.offset, from.offset);
            fail!(InvalidArgument, "the rows at {to} and {from} overlap; copy through another buffer");
        }
        let copy = Copying { way: Way::OnDevice, to: target, from: origin, rows };
        if rows.bytes() == 0 { Ok(Poll::Ready(())) } else { write(scope, number, to.id, Some(from.id), copy.into()) }
    })
}
