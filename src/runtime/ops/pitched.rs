//! Pitched copies that need no memory of the caller's.

use super::copy::{pinned_rows, write_or_record};
use crate::model::error::{Result, fail};
use crate::model::work::rows::{Copying, Rows, Way};
use crate::runtime::handles::place::{Direction, Place};

pub fn pinned(stream: u64, direction: Direction, buffer: Place, pinned: Place, rows: Rows) -> Result<()> {
    pinned_rows(stream, direction, buffer, pinned, rows)
}

pub fn between(stream: u64, to: Place, from: Place, rows: Rows) -> Result<()> {
    write_or_record(stream, to, Some(from), |scope| {
        let target = scope.address_of(to, rows.extent(rows.to))?;
        let origin = scope.address_of(from, rows.extent(rows.from))?;
        if rows.overlaps(target, origin) {
            let (to, from) = (to.offset, from.offset);
            fail!(InvalidArgument, "the rows at {to} and {from} overlap; copy through another buffer");
        }
        Ok(Copying { way: Way::OnDevice, to: target, from: origin, rows }.into())
    })
}
