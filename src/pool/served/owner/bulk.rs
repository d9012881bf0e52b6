//! Copying a client's inputs and outputs. The copier threads share large ones, since every client waits meanwhile.

use crate::model::argument::Role;
use crate::model::error::Result;
use crate::pool::data::cargo::Cargo;
use crate::pool::data::layout::Layout;
use crate::pool::served::protocol::area::Area;
use crate::pool::state::Pool;
use crate::runtime::ops::extension::{self, FOR_THE_GPU};

/// They lie from `start` as in the layout.
pub fn read_inputs(area: &Area, start: u64, layout: &Layout, pool: &Pool) -> Result<Cargo> {
    if !layout.is_large() {
        return area.read(start, layout.bytes_of(Role::Input)).map(Cargo::Small);
    }
    let (cargo, targets) = Cargo::unfilled(layout, &Vec::new(), &pool.staging)?;
    for (to, &(offset, bytes)) in targets.into_iter().flatten().zip(&layout.spans) {
        // SAFETY: both have that many bytes. If the client writes meanwhile, the copy has a mixture.
        unsafe { extension::copy(pool.owner, area.pointer(start + offset, bytes), to, bytes as usize, FOR_THE_GPU) };
    }
    Ok(cargo)
}

pub fn write(area: &Area, start: u64, bytes: &[u8], pool: &Pool) {
    let total = bytes.len() as u64;
    // SAFETY: the range is within the client's memory, and the bytes are our own.
    unsafe { extension::copy(pool.owner, bytes.as_ptr(), area.pointer(start, total), bytes.len(), total) };
}
