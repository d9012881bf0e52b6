//! Allocating pinned buffers.

use std::sync::Arc;

use crate::model::error::{Bytes, Result, fail};
use crate::model::id::Kind;
use crate::model::work::request::{Reply, Request, Resource};
use crate::os::memory::{Mapping, physical_bytes};
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::ids::stale;
use crate::runtime::handles::object::{Object, Pinned};
use crate::runtime::instance::Instance;
use crate::runtime::instance::wait::RoundTrip;
use crate::runtime::link::requests::unexpected;
use crate::runtime::link::wait::{Poll, Wait};

/// Closed pinned buffers wait for a quiet GPU. Past either of these, a new one waits for them.
const MAX_CLOSED_PINNED: u64 = 64;
const MAX_CLOSED_PINNED_BYTES: u64 = 256 << 20;

pub fn alloc(device: u64, bytes: u64) -> Result<u64> {
    let instance = Instance::of(device, Kind::Device)?;
    let deadline = &instance.deadline()?;
    let channel = instance.channel_of(device)?;
    let mut quiet = None;
    instance.until(
        device,
        deadline,
        "closed pinned buffers to be freed, which needs the GPU's streams idle",
        |scope| {
            scope.link.tidy();
            let closed = scope.link.requests.closed;
            if closed.pinned <= MAX_CLOSED_PINNED && closed.pinned_bytes <= MAX_CLOSED_PINNED_BYTES {
                return Ok(Poll::Ready(()));
            }
            quiet.get_or_insert_with(|| channel.ask_for_quiet());
            Ok(Poll::Wait(Wait::Retry))
        },
    )?;
    drop(quiet);
    pin(instance, device, bytes, deadline)
}

/// The same, without waiting for closed pinned buffers to be freed.
pub fn alloc_at_once(device: u64, bytes: u64) -> Result<u64> {
    let instance = Instance::of(device, Kind::Device)?;
    pin(instance, device, bytes, &instance.deadline()?)
}

fn pin(instance: &Instance, device: u64, bytes: u64, deadline: &Deadline) -> Result<u64> {
    if bytes > physical_bytes() {
        fail!(OutOfMemory, "could not pin {}: the machine has only {}", Bytes(bytes), Bytes(physical_bytes()));
    }
    let mapping = Arc::new(instance.channel_of(device)?.map(bytes as usize)?.for_pinning());
    RoundTrip { instance, id: device, deadline, what: "the driver to pin memory", region: Some(mapping.clone()) }.ask(
        |_| Ok(Poll::Ready(Request::Pin { bytes })),
        |scope, reply| match reply {
            Reply::Made(Resource::Pinned { address, .. }) => {
                scope.insert(Object::Pinned(Pinned { mapping, address, bytes, written: Vec::new() }))
            }
            other => Err(unexpected(&other)),
        },
    )
}

pub fn data(id: u64) -> Result<*mut u8> {
    // The memory is ours, not the driver's, so it outlives the device.
    match &Instance::of(id, Kind::Pinned)?.lock().table.get(id)?.object {
        Object::Pinned(pinned) => Ok(pinned.mapping.start()),
        _ => Err(stale()),
    }
}

/// The address at which kernels find a pinned buffer, and its memory.
pub fn map_for_kernels(id: u64) -> Result<(u64, Arc<Mapping>)> {
    let instance = Instance::of(id, Kind::Pinned)?;
    let deadline = &instance.deadline()?;
    RoundTrip { instance, id, deadline, what: "the driver to answer", region: None }.ask(
        |scope| Ok(Poll::Ready(Request::Mapped { address: scope.pinned(id)?.address })),
        |scope, reply| match reply {
            Reply::Range { address, .. } => Ok((address, scope.pinned(id)?.mapping.clone())),
            other => Err(unexpected(&other)),
        },
    )
}
