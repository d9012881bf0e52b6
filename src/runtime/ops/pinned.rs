//! Allocating pinned buffers, and keeping their memory for a host that cannot say when it has finished with it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::extension;
use crate::model::error::{Bytes, Error, Result, Status, fail};
use crate::model::id::Kind;
use crate::model::work::command::is_pageable;
use crate::model::work::request::{Reply, Request, Resource};
use crate::os::lock::Lock;
use crate::os::memory::{Mapping, Shareable, physical_bytes};
use crate::os::per_process::PerProcess;
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::ids::{overtaken, stale};
use crate::runtime::handles::object::Object;
use crate::runtime::handles::pinned::Pinned;
use crate::runtime::instance::wait::RoundTrip;
use crate::runtime::instance::{Instance, with};
use crate::runtime::lifecycle::close::close;
use crate::runtime::link::requests::unexpected;
use crate::runtime::link::wait::{Poll, Wait};

/// Closed pinned buffers wait for a quiet GPU. Past either of these, a new one waits for them.
const MAX_CLOSED_PINNED: u64 = 64;
const MAX_CLOSED_PINNED_BYTES: u64 = 256 << 20;

/// By address, a reference for each time that the host has kept the memory.
static KEPT: PerProcess<Lock<BTreeMap<usize, Vec<Arc<Mapping>>>>> = PerProcess::new();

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
    let id = pin(instance, device, bytes, deadline)?;
    match map_within(instance, id, deadline) {
        // Copies can still use it.
        Ok(_) | Err(Error { status: Status::Driver | Status::Unsupported, .. }) => Ok(id),
        Err(error) => {
            let _ = close(id);
            Err(overtaken(error))
        }
    }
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
    register(instance, device, mapping, bytes, false, deadline)
}

/// Pins memory that other devices may have too. Gives a pinned buffer, and the executor's address for it.
pub fn pin_shared(device: u64, memory: &Shareable, is_read_only: bool) -> Result<(u64, u64)> {
    let instance = Instance::of(device, Kind::Device)?;
    let alias = Arc::new(memory.alias(instance.channel_of(device)?.has_worker())?);
    let id = register(instance, device, alias, memory.mapping.bytes() as u64, is_read_only, &instance.deadline()?)?;
    let address = with(id, Kind::Pinned, |scope| Ok(scope.pinned(id)?.address));
    Ok((id, address.inspect_err(|_| drop(close(id)))?))
}

/// Issues a pinned buffer of the instance `owner` that no device has. Closing it drops `value` under the lock.
pub fn insert_shared(owner: u64, mapping: Arc<Mapping>, bytes: u64, value: impl Any + Send) -> Result<u64> {
    extension::insert_object(owner, Object::SharedPinned { mapping, bytes, value: Box::new(value) })
}

/// Shows `read` that value. Gives `None` for a device's pinned buffer.
pub fn look_at_shared<V: Any, T>(id: u64, read: impl FnOnce(&V) -> T) -> Result<Option<T>> {
    Ok(match &Instance::of(id, Kind::Pinned)?.lock().table.look(id)?.object {
        Object::SharedPinned { value, .. } => value.downcast_ref().map(read),
        _ => None,
    })
}

fn register(
    instance: &Instance,
    device: u64,
    mapping: Arc<Mapping>,
    bytes: u64,
    is_read_only: bool,
    deadline: &Deadline,
) -> Result<u64> {
    RoundTrip { instance, id: device, deadline, what: "the driver to pin memory", region: Some(mapping.clone()) }.ask(
        |_| Ok(Poll::Ready(Request::Pin { bytes, is_read_only })),
        |scope, reply| match reply {
            Reply::Made(Resource::Pinned { address, .. }) => {
                scope.insert(Object::Pinned(Pinned::new(mapping, address, bytes)))
            }
            other => Err(unexpected(&other)),
        },
    )
}

fn memory_of(id: u64) -> Result<Arc<Mapping>> {
    // The memory is ours, not the driver's, so it outlives the device.
    match &Instance::of(id, Kind::Pinned)?.lock().table.get(id)?.object {
        Object::Pinned(Pinned { mapping, .. }) | Object::SharedPinned { mapping, .. } => Ok(mapping.clone()),
        _ => Err(stale()),
    }
}

pub fn data(id: u64) -> Result<*mut u8> {
    memory_of(id).map(|mapping| mapping.start())
}

/// Gives the address of the memory, which stays mapped until `release`.
pub fn keep(id: u64) -> Result<*mut u8> {
    let mapping = memory_of(id)?;
    let start = mapping.start();
    KEPT.get().lock().entry(start.addr()).or_default().push(mapping);
    Ok(start)
}

pub fn release(address: usize) -> Result<()> {
    let mut kept = KEPT.get().lock();
    let Some(references) = kept.get_mut(&address) else {
        fail!(InvalidArgument, "{address:#x} did not come from cuhold_pinned_keep, or has been released already");
    };
    let reference = references.pop();
    if references.is_empty() {
        kept.remove(&address);
    }
    // Unmapping may take long.
    drop(kept);
    drop(reference);
    Ok(())
}

/// The address at which kernels find a pinned buffer, and its memory.
pub fn map_for_kernels(id: u64) -> Result<(u64, Arc<Mapping>)> {
    let instance = Instance::of(id, Kind::Pinned)?;
    map_within(instance, id, &instance.deadline()?)
}

fn map_within(instance: &Instance, id: u64, deadline: &Deadline) -> Result<(u64, Arc<Mapping>)> {
    RoundTrip { instance, id, deadline, what: "the driver to answer", region: None }.ask(
        |scope| Ok(Poll::Ready(Request::Mapped { address: scope.pinned(id)?.address })),
        |scope, reply| match reply {
            Reply::Range { address, .. } => {
                let pinned = scope.pinned(id)?;
                pinned.for_kernels = Some(address).filter(|&address| !is_pageable(address));
                Ok((address, pinned.mapping.clone()))
            }
            other => Err(unexpected(&other)),
        },
    )
}
