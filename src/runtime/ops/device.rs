//! Asking about a device, and waiting for it.

use crate::model::device::DeviceInfo;
use crate::model::error::Result;
use crate::model::id::Kind;
use crate::model::work::request::{Reply, Request};
use crate::runtime::instance::wait::RoundTrip;
use crate::runtime::instance::{Instance, with};
use crate::runtime::link::requests::unexpected;
use crate::runtime::link::staging;
use crate::runtime::link::wait::Poll;

pub struct Memory {
    pub total_bytes: u64,
    pub free_bytes: u64,
    pub buffer_bytes: u64,
    pub pinned_bytes: u64,
    pub staging_bytes: u64,
}

pub fn properties(id: u64) -> Result<DeviceInfo> {
    with(id, Kind::Device, |scope| Ok(scope.link.info.clone()))
}

/// The same, whether or not the device is lost.
pub fn last_known_properties(id: u64) -> Result<DeviceInfo> {
    Ok(Instance::of(id, Kind::Device)?.lock().device(id)?.0.info.clone())
}

pub fn memory(id: u64) -> Result<Memory> {
    let instance = Instance::of(id, Kind::Device)?;
    let round_trip =
        RoundTrip { instance, id, deadline: &instance.deadline()?, what: "the driver to answer", region: None };
    round_trip.ask(
        |scope| {
            scope.link.requests.free_spares();
            Ok(Poll::Ready(Request::Memory))
        },
        |scope, reply| {
            let Reply::Memory { total, free } = reply else { return Err(unexpected(&reply)) };
            let live = scope.link.requests.live;
            Ok(Memory {
                total_bytes: total,
                free_bytes: free,
                buffer_bytes: live.buffer_bytes,
                pinned_bytes: live.pinned_bytes,
                staging_bytes: staging::BYTES as u64,
            })
        },
    )
}

pub fn wait(id: u64, timeout_ms: u32) -> Result<()> {
    Instance::of(id, Kind::Device)?.wait_for_work(id, timeout_ms)
}
