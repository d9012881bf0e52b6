//! A record: one serialised value in a queue, after a prefix that gives its length.

use serde::{Deserialize, Serialize};

use crate::model::error::{Result, error};
use crate::model::work::append;

/// A flag in the prefix: someone is interested in the position just before it.
pub const MARKED: u32 = 1 << 31;
pub const PREFIX: usize = size_of::<u32>();

/// Appends a record to `records`.
pub fn encode(records: &mut Vec<u8>, value: &impl Serialize, marked: bool) {
    let start = records.len();
    records.extend([0; PREFIX]);
    append(records, value);
    let prefix = (records.len() - start - PREFIX) as u32 | if marked { MARKED } else { 0 };
    records[start..start + PREFIX].copy_from_slice(&prefix.to_le_bytes());
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|why| error!(Internal, "a queue held a damaged record ({why})"))
}
