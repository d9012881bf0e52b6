//! A workspace's memory, on the GPU and on the host.

use std::sync::Arc;

use crate::model::error::Result;
use crate::os::memory::Mapping;
use crate::pool::schedule::batch;
use crate::runtime::ops::memory::{self, Filling};
use crate::runtime::ops::{close, pinned};

/// A buffer or a pinned buffer, and the address at which kernels find it.
pub struct Area {
    pub id: u64,
    pub address: u64,
    pub bytes: u64,
}

pub struct HostArea {
    pub area: Area,
    pub mapping: Arc<Mapping>,
}

/// Pinned memory that no workspace has. Unpinning waits for every kernel, so it is kept until no slow run is in flight.
#[derive(Default)]
pub struct Spares(Vec<HostArea>);

/// Sizes are rounded up by at most an eighth, so that runs that grow do not allocate each time.
fn rounded(bytes: u64) -> u64 {
    bytes.max(batch::MAX_BYTES).next_multiple_of((bytes.next_power_of_two() / 16).max(1))
}

impl Area {
    /// Its close waits for no work.
    pub fn on_device(device: u64, least: u64) -> Result<Self> {
        let alloc = |bytes| memory::alloc(device, bytes, Filling::Unspecified).map(|id| (id, bytes));
        let (id, bytes) = alloc(rounded(least)).or_else(|_| alloc(least))?;
        Ok(Self { id, address: memory::address(id).inspect_err(|_| drop(close(id)))?, bytes })
    }
}

impl Drop for Area {
    fn drop(&mut self) {
        let _ = close(self.id);
    }
}

impl Spares {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keep(&mut self, area: Option<HostArea>) {
        self.0.extend(area);
    }

    pub fn free(&mut self) {
        self.0.clear();
    }

    /// One of them, or else a new one. They come in powers of two, so that there are few sizes to keep.
    pub fn take(&mut self, device: u64, least: u64) -> Result<HostArea> {
        let bytes = rounded(least.next_power_of_two());
        match self.0.iter().position(|spare| (least..=2 * bytes).contains(&spare.area.bytes)) {
            Some(at) => Ok(self.0.swap_remove(at)),
            None => pin(device, bytes),
        }
    }
}

fn pin(device: u64, bytes: u64) -> Result<HostArea> {
    let mut area = Area { id: pinned::alloc_at_once(device, bytes)?, address: 0, bytes };
    let (address, mapping) = pinned::map_for_kernels(area.id)?;
    area.address = address;
    Ok(HostArea { area, mapping })
}
