//! Allocating buffers and pinned buffers.

use std::cell::Cell;
use std::sync::Arc;

use super::close;
use super::copy::write;
use super::instance::{Instance, with};
use super::link::Link;
use super::requests::{Question, channel_of, unexpected};
use super::state::{Scope, stale};
use super::table::{Buffer, Object, Pinned};
use super::wait::{Deadline, Poll, Wait, may_wait};
use crate::model::command::{Command, HOUSE_STREAM, Reply, Request, Thing};
use crate::model::error::{Bytes, Error, Result, Status, error, fail};
use crate::model::id::Kind;
use crate::os::memory::physical_bytes;

/// Closed pinned buffers wait for a quiet GPU. Past either of these, a new one waits for them.
const MAX_DOOMED_PINNED: u64 = 64;
const MAX_DOOMED_PINNED_BYTES: u64 = 256 << 20;

#[derive(PartialEq, Eq)]
pub enum Contents {
    Zeroed,
    Unspecified,
}

/// An allocation that did not fit.
struct Shortage {
    error: Error,
    /// Whether closed buffers have been freed since, or will be, so that another try might succeed.
    may_ease: bool,
    /// Spares were in the way.
    has_eased: bool,
}

pub fn alloc(device: u64, bytes: u64, contents: Contents) -> Result<u64> {
    let instance = Instance::of(device, Kind::Device)?;
    may_wait(instance.call_timeout_ms())?;
    let spare = reuse(&mut instance.lock().scope(device)?, bytes, &contents)?;
    if let (Some(id), Contents::Unspecified) = (spare, &contents) {
        return Ok(id);
    }
    let deadline = instance.deadline()?;
    let id = spare.map_or_else(|| request(instance, device, bytes, &deadline), Ok)?;
    if contents == Contents::Zeroed && bytes > 0 {
        let zeroed = instance.until(id, &deadline, "room to queue the zeroing of a buffer", |scope| {
            let to = scope.buffer(id)?.address;
            let pushed = write(scope, HOUSE_STREAM, id, None, Command::Fill { to, bytes, value: 0, value_bytes: 1 });
            let end = scope.link.end_of(HOUSE_STREAM).position;
            scope.buffer(id).map(|buffer| buffer.zeroed = end).and(pushed)
        });
        zeroed.inspect_err(|_| drop(close(id)))?;
    }
    Ok(id)
}

/// How many more bytes the instance's memory_limit allows.
fn allowance(scope: &Scope<'_>) -> u64 {
    let requests = &scope.link.requests;
    match scope.settings.memory_limit {
        0 => u64::MAX,
        limit => limit.saturating_sub(requests.live.buffer_bytes).saturating_sub(requests.bytes_asked_for()),
    }
}

fn reuse(scope: &mut Scope<'_>, bytes: u64, contents: &Contents) -> Result<Option<u64>> {
    scope.link.reap();
    scope.link.requests.flush();
    // The executor does not know that a spare was closed, so only zeroing would keep it from being spoilt still.
    if *contents == Contents::Unspecified && scope.link.channel.has_spoilt() {
        return Ok(None);
    }
    let Some(address) = (bytes <= allowance(scope)).then(|| scope.link.requests.take_spare(bytes)).flatten() else {
        return Ok(None);
    };
    let id = scope.insert(Object::Buffer(Buffer::new(address, bytes, None)));
    id.map(Some).inspect_err(|_| scope.link.bury(Thing::Buffer { address, bytes }, &[]))
}

/// Asks the executor, and again for as long as memory that has been closed may make the difference.
fn request(instance: &Instance, device: u64, bytes: u64, deadline: &Deadline) -> Result<u64> {
    // It changes whenever memory has come free.
    let freed = |link: &Link| (link.requests.destroyed.buffers, link.awaits_predecessor());
    loop {
        let freed_before = with(device, Kind::Device, |scope| Ok(freed(scope.link)))?;
        let shortage = match try_alloc(instance, device, bytes, deadline)? {
            Ok(id) => return Ok(id),
            Err(shortage) if deadline.at.has_passed() => return Err(shortage.error),
            Err(Shortage { has_eased: true, .. }) => continue,
            Err(shortage) if !(shortage.may_ease || freed_before.1) => return Err(shortage.error),
            Err(shortage) => shortage,
        };
        let _hurry = channel_of(instance, device)?.hurry();
        let eased = instance.until(device, deadline, "", |scope| {
            scope.link.tidy();
            Ok(if freed(scope.link) == freed_before { Poll::Wait(Wait::Retry) } else { Poll::Ready(()) })
        });
        eased.map_err(|error| if error.status == Status::Timeout { shortage.error } else { error })?;
    }
}

fn try_alloc(instance: &Instance, device: u64, bytes: u64, deadline: &Deadline) -> Result<Result<u64, Shortage>> {
    // What the limit left, how much had been closed, and how much was spare, when the request was sent.
    let (allowed, doomed, spare) = (Cell::new(u64::MAX), Cell::new(0), Cell::new(0));
    Question { instance, id: device, deadline, what: "the driver to allocate", region: None }.ask(
        |scope| {
            allowed.set(allowance(scope));
            doomed.set(scope.link.requests.doomed.buffer_bytes);
            spare.set(scope.link.requests.spares.bytes);
            let may_fit = bytes <= allowed.get().min(scope.link.info.memory_bytes);
            Ok(Poll::Ready(if may_fit { Request::Allocate { bytes } } else { Request::Memory }))
        },
        |scope, reply| match reply {
            Reply::Made(Thing::Buffer { address, .. }) => {
                scope.insert(Object::Buffer(Buffer::new(address, bytes, None))).map(Ok)
            }
            Reply::Memory { total, free } => {
                let has_eased = spare.get() > 0 && bytes <= allowed.get().min(free.saturating_add(spare.get()));
                scope.link.requests.free_spares();
                let free = free.saturating_add(spare.get());
                let (requests, ordinal) = (&scope.link.requests, scope.link.ordinal);
                let limit = Some(scope.settings.memory_limit).filter(|&limit| limit != 0).map(|limit| format!(", with a memory_limit of {}", Bytes(limit))).unwrap_or_default();
                let error = error!(
                    OutOfMemory,
                    "could not allocate {} on GPU {ordinal}: this instance has {} in use{limit}, of which {} are closed \
                     and wait for work to finish; the GPU has {} free of {}. Close buffers, or ask for less",
                    Bytes(bytes), Bytes(requests.live.buffer_bytes), Bytes(requests.doomed.buffer_bytes), Bytes(free), Bytes(total)
                );
                let doomed = doomed.get().max(requests.doomed.buffer_bytes);
                let may_ease = doomed > 0 && bytes <= free.min(allowed.get()).saturating_add(doomed);
                Ok(Err(Shortage { error, may_ease, has_eased }))
            }
            other => Err(unexpected(&other)),
        },
    )
}

/// Gives the driver back the memory that is kept for reuse. Closed buffers that work may still use are not waited for.
pub fn trim(device: u64) -> Result<()> {
    let instance = Instance::of(device, Kind::Device)?;
    let deadline = &instance.deadline()?;
    Question { instance, id: device, deadline, what: "the driver to free memory", region: None }.ask(
        |scope| {
            let requests = &mut scope.link.requests;
            requests.free_spares();
            Ok(if requests.is_behind_with_frees() { Poll::Wait(Wait::Answer) } else { Poll::Ready(Request::Trim) })
        },
        |_, _| Ok(()),
    )
}

/// For a caller that knows when its own launches have finished with the buffer.
pub(super) fn address(id: u64) -> Result<u64> {
    with(id, Kind::Buffer, |scope| Ok(scope.buffer(id)?.address))
}

/// Has the buffer's close wait for the stream's work so far.
pub(super) fn keep_for(id: u64, stream: u64) -> Result<()> {
    with(id, Kind::Buffer, |scope| {
        let number = scope.stream(stream)?.number;
        let mark = scope.link.mark(number);
        scope.look_at_buffer(id).map(|buffer| buffer.uses.add(mark, scope.link))
    })
}

/// Has the buffer's close wait for all launches, earlier or later.
pub(super) fn expose(id: u64) -> Result<()> {
    with(id, Kind::Buffer, |scope| scope.buffer(id).map(|buffer| buffer.uses.expose()))
}

pub fn size(id: u64) -> Result<u64> {
    with(id, Kind::Buffer, |scope| Ok(scope.buffer(id)?.bytes))
}

pub fn alloc_pinned(device: u64, bytes: u64) -> Result<u64> {
    let instance = Instance::of(device, Kind::Device)?;
    let deadline = &instance.deadline()?;
    let channel = channel_of(instance, device)?;
    let mut hurry = None;
    instance.until(
        device,
        deadline,
        "closed pinned buffers to be freed, which needs the GPU's streams idle",
        |scope| {
            scope.link.tidy();
            let doomed = scope.link.requests.doomed;
            if doomed.pinned <= MAX_DOOMED_PINNED && doomed.pinned_bytes <= MAX_DOOMED_PINNED_BYTES {
                return Ok(Poll::Ready(()));
            }
            hurry.get_or_insert_with(|| channel.hurry());
            Ok(Poll::Wait(Wait::Retry))
        },
    )?;
    drop(hurry);
    pin(device, bytes, deadline)
}

/// The same, without waiting for closed pinned buffers to be freed.
pub(super) fn pin(device: u64, bytes: u64, deadline: &Deadline) -> Result<u64> {
    let instance = Instance::of(device, Kind::Device)?;
    if bytes > physical_bytes() {
        fail!(OutOfMemory, "could not pin {}: the machine has only {}", Bytes(bytes), Bytes(physical_bytes()));
    }
    let mapping = Arc::new(channel_of(instance, device)?.map(bytes as usize)?.for_pinning());
    Question { instance, id: device, deadline, what: "the driver to pin memory", region: Some(mapping.clone()) }.ask(
        |_| Ok(Poll::Ready(Request::Pin { bytes })),
        |scope, reply| match reply {
            Reply::Made(Thing::Pinned { address, .. }) => {
                scope.insert(Object::Pinned(Pinned { mapping, address, bytes, written: Vec::new() }))
            }
            other => Err(unexpected(&other)),
        },
    )
}

pub fn pinned_data(id: u64) -> Result<*mut u8> {
    // The memory is ours, not the driver's, so it outlives the device.
    match &Instance::of(id, Kind::Pinned)?.lock().table.get(id)?.object {
        Object::Pinned(pinned) => Ok(pinned.mapping.start()),
        _ => Err(stale()),
    }
}
