//! Pitched copies.

use napi_derive::napi;

use crate::abi::*;
use crate::convert::failure::{Result, at_once, check};
use crate::convert::values::Id;

/// As `cuhold_pitched`.
#[napi(object, object_to_js = false)]
pub struct Pitched {
    pub row_bytes: f64,
    pub rows: f64,
    pub to_pitch: f64,
    pub from_pitch: f64,
    pub layers: f64,
    pub to_layer_rows: f64,
    pub from_layer_rows: f64,
}

impl From<Pitched> for cuhold_pitched {
    fn from(given: Pitched) -> Self {
        Self {
            struct_size: size_of::<Self>(),
            row_bytes: given.row_bytes as u64,
            rows: given.rows as u64,
            to_pitch: given.to_pitch as u64,
            from_pitch: given.from_pitch as u64,
            layers: given.layers as u64,
            to_layer_rows: given.to_layer_rows as u64,
            from_layer_rows: given.from_layer_rows as u64,
        }
    }
}

/// The bytes that a pitched copy spans at each end.
#[napi(object, object_from_js = false)]
pub struct Extents {
    pub to: f64,
    pub from: f64,
}

#[napi(catch_unwind)]
pub fn pitched_extents(pitched: Pitched) -> Result<Extents> {
    let (mut to, mut from) = (0, 0);
    // SAFETY: all three are locals.
    check(unsafe { cuhold_pitched_extents(&pitched.into(), &mut to, &mut from) })?;
    Ok(Extents { to: to as f64, from: from as f64 })
}

#[napi(catch_unwind)]
pub fn pitched_overlaps(pitched: Pitched, to_offset: f64, from_offset: f64) -> Result<bool> {
    let mut overlaps = 0;
    // SAFETY: the rows and the output are locals.
    check(unsafe { cuhold_pitched_overlaps(&pitched.into(), to_offset as u64, from_offset as u64, &mut overlaps) })?;
    Ok(overlaps != 0)
}

#[napi(catch_unwind)]
pub fn copy_pitched(stream: Id, to: Id, to_offset: f64, from: Id, from_offset: f64, pitched: Pitched) -> Result<bool> {
    let stream = cuhold_stream { id: stream.0 };
    let (to, from) = (cuhold_buffer { id: to.0 }, cuhold_buffer { id: from.0 });
    // SAFETY: the rows are a local.
    at_once(unsafe { cuhold_copy_pitched(stream, to, to_offset as u64, from, from_offset as u64, &pitched.into()) })
}

#[napi(catch_unwind)]
pub fn set_pitched(transfer: Id, pitched: Pitched) -> Result<()> {
    // SAFETY: the rows are a local.
    Ok(check(unsafe { cuhold_transfer_set_pitched(cuhold_transfer { id: transfer.0 }, &pitched.into()) })?)
}
