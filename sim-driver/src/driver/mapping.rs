//! The virtual memory calls. What they make belongs to no context, and can be undone after a fault.
//!
//! An allocator that divides its mappings into buffers can say where those are. In that reservation only the buffers
//! can then be reached, and each is checked and counted as an allocation is.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
use cudarc::driver::sys::{CUmemAllocationType, CUmemLocationType};

use super::memory::{Kind, Window, give_back};
use super::pool::Properties;
use super::{State, healthy, lock};
use crate::abi::{Handle, In, Out};
use crate::config;
use crate::counters::{Held, Now};
use crate::region::{Region, Span};
use crate::status::*;

const GRANULE: usize = 2 << 20;

/// `CUmemAccessDesc`, with integers where it has enumerations.
#[repr(C)]
pub struct Access {
    location_type: u32,
    device: i32,
    flags: u32,
}

pub(super) struct Space {
    /// Both by address.
    reservations: BTreeMap<u64, Reservation>,
    mappings: BTreeMap<u64, Mapping>,
    /// Memory whose handle has not been released, and whether it has ever been mapped.
    handles: BTreeMap<Handle, (Arc<Physical>, bool)>,
}

struct Reservation {
    end: u64,
    /// The bytes of all its mappings, so that a copy can span several. Made when the first becomes accessible.
    bytes: Option<Arc<Region>>,
    has_buffers: bool,
    _count: Held,
}

struct Mapping {
    memory: Arc<Physical>,
    is_accessible: bool,
}

struct Physical {
    device: usize,
    len: usize,
}

impl Drop for Physical {
    fn drop(&mut self) {
        give_back(self.device, self.len);
    }
}

impl Space {
    pub const fn new() -> Self {
        Self { reservations: BTreeMap::new(), mappings: BTreeMap::new(), handles: BTreeMap::new() }
    }

    fn reservation(&mut self, range: &Range<u64>) -> Result<(u64, &mut Reservation)> {
        let found = self.reservations.range_mut(..=range.start).next_back().filter(|(_, it)| range.end <= it.end);
        let found = found.ok_or_else(|| violation(INVALID_VALUE, format!("{range:#x?} is not reserved")))?;
        Ok((*found.0, found.1))
    }

    /// The mappings that overlap a range, in order.
    fn overlapping(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let below = self.mappings.range(..range.end).rev().map(|(&start, it)| start..start + it.memory.len as u64);
        let mut found: Vec<_> = below.take_while(|mapping| mapping.end > range.start).collect();
        found.reverse();
        found
    }

    /// The same, if they leave no byte of it out.
    fn covering(&self, range: &Range<u64>) -> Option<Vec<Range<u64>>> {
        let found = self.overlapping(range);
        let has_ends = found.first()?.start <= range.start && range.end <= found.last()?.end;
        (has_ends && found.windows(2).all(|pair| pair[0].end == pair[1].start)).then_some(found)
    }

    /// The same, if they also have no byte outside it.
    fn exactly(&self, range: &Range<u64>) -> Result<Vec<Range<u64>>> {
        let is_exact = |found: &Vec<Range<u64>>| (found[0].start..found[found.len() - 1].end) == *range;
        let found = self.covering(range).filter(is_exact);
        found.ok_or_else(|| violation(INVALID_VALUE, format!("{range:#x?} is not made of whole mappings")))
    }
}

impl State {
    /// A span over several adjacent mappings.
    pub(super) fn span_of_mappings(&self, address: u64, len: usize) -> Option<Span> {
        let mappings = self.space.covering(&range_of(address, len).ok()?)?;
        let region = |mapping: &Range<u64>| {
            self.blocks.get(&mapping.start).filter(|block| block.kind == Kind::Mapped).map(|it| it.region.clone())
        };
        let parts = mappings.iter().map(region).collect::<Option<_>>()?;
        Region::view(parts, address, len).map(Span::whole)
    }

    fn device_of(&self, properties: In<Properties>) -> Result<usize> {
        let properties = properties.get()?;
        let is_pinned = properties.allocation_type == CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED as u32;
        require(is_pinned && is_device(properties.location_type), INVALID_VALUE)?;
        require(config::get()?.pools && properties.handle_types == 0, NOT_SUPPORTED)?;
        self.ordinal(properties.device)
    }
}

fn is_device(location_type: u32) -> bool {
    location_type == CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as u32
}

fn is_whole(len: usize) -> bool {
    len > 0 && len.is_multiple_of(GRANULE)
}

fn range_of(start: u64, len: usize) -> Result<Range<u64>> {
    Ok(start..start.checked_add(len as u64).filter(|_| len > 0).ok_or(INVALID_VALUE)?)
}

pub fn granularity(out: Out<usize>, properties: In<Properties>, option: u32) -> Result {
    healthy()?.device_of(properties)?;
    require(option <= 1, INVALID_VALUE)?;
    out.set(GRANULE)
}

/// The wish for an address is ignored, as the real driver may ignore it.
pub fn reserve(out: Out<u64>, len: usize, alignment: usize, _wish: u64, flags: u64) -> Result {
    let mut state = healthy()?;
    let (_, device) = state.current()?;
    out.check()?;
    require(config::get()?.pools, NOT_SUPPORTED)?;
    require(is_whole(len) && flags == 0 && (alignment == 0 || alignment.is_power_of_two()), INVALID_VALUE)?;
    require(len.max(alignment) < 1 << 47, OUT_OF_MEMORY)?;
    let alignment = alignment.max(GRANULE);
    let start = state.reserve_addresses(device, Window::Lasting, len + alignment)?.next_multiple_of(alignment as u64);
    let (end, _count) = (start + len as u64, Now::Reservations.hold(device, 1));
    state.space.reservations.insert(start, Reservation { end, bytes: None, has_buffers: false, _count });
    out.set(start)
}

pub fn free_addresses(start: u64, len: usize) -> Result {
    let (mut state, range) = (lock(), range_of(start, len)?);
    let (first, reservation) = state.space.reservation(&range)?;
    if (first..reservation.end) != range || !state.space.overlapping(&range).is_empty() {
        return Err(violation(INVALID_VALUE, format!("{range:#x?} is part of a reservation, or is still mapped")));
    }
    state.space.reservations.remove(&start);
    Ok(())
}

pub fn create(out: Out<Handle>, len: usize, properties: In<Properties>, flags: u64) -> Result {
    let mut state = healthy()?;
    let device = state.device_of(properties)?;
    out.check()?;
    require(is_whole(len) && flags == 0, INVALID_VALUE)?;
    require(Now::UsedBytes.add_within(device, len, state.devices[device].total), OUT_OF_MEMORY)?;
    let handle = state.new_handle();
    state.space.handles.insert(handle, (Arc::new(Physical { device, len }), false));
    out.set(handle)
}

pub fn release(handle: Handle) -> Result {
    let mut state = lock();
    state.space.handles.remove(&handle).map(drop).ok_or_else(|| state.unknown("memory handle", handle, INVALID_VALUE))
}

pub fn map(start: u64, len: usize, offset: usize, handle: Handle, flags: u64) -> Result {
    let (mut state, range) = (healthy()?, range_of(start, len)?);
    require(is_whole(len) && start.is_multiple_of(GRANULE as u64) && flags == 0, INVALID_VALUE)?;
    state.space.reservation(&range)?;
    if !state.space.overlapping(&range).is_empty() {
        return Err(violation(INVALID_VALUE, format!("{range:#x?} is already mapped")));
    }
    let Some((memory, was_mapped)) = state.space.handles.get_mut(&handle) else {
        return Err(state.unknown("memory handle", handle, INVALID_VALUE));
    };
    require(offset == 0 && len == memory.len && !*was_mapped, NOT_SUPPORTED)?;
    *was_mapped = true;
    let mapping = Mapping { memory: memory.clone(), is_accessible: false };
    state.space.mappings.insert(start, mapping);
    Ok(())
}

pub fn set_access(start: u64, len: usize, access: In<Access>, count: usize) -> Result {
    let (mut state, range, access) = (healthy()?, range_of(start, len)?, access.get()?);
    require(count > 0 && is_device(access.location_type), INVALID_VALUE)?;
    require(count == 1 && access.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE as u32, NOT_SUPPORTED)?;
    let device = state.ordinal(access.device)?;
    for part in state.space.exactly(&range)? {
        let mapping = state.space.mappings.get_mut(&part.start).ok_or(INVALID_VALUE)?;
        require(mapping.memory.device == device, NOT_SUPPORTED)?;
        let was_accessible = std::mem::replace(&mut mapping.is_accessible, true);
        let (first, reservation) = state.space.reservation(&part)?;
        if was_accessible || reservation.has_buffers {
            continue;
        }
        let whole = || Region::on_device(device, first, (reservation.end - first) as usize).map(Arc::new);
        reservation.bytes = reservation.bytes.take().or_else(whole);
        // Under a limit on the process's memory, a mapping has bytes of its own, and so no copy can span two.
        let own = || Region::on_device(device, part.start, (part.end - part.start) as usize).map(Arc::new);
        let bytes = reservation.bytes.clone().or_else(own).ok_or(OUT_OF_MEMORY)?;
        let view = Region::view(vec![bytes], part.start, (part.end - part.start) as usize).ok_or(INVALID_VALUE)?;
        state.add_block(view, Kind::Mapped, device);
    }
    Ok(())
}

pub fn unmap(start: u64, len: usize) -> Result {
    let (mut state, range) = (lock(), range_of(start, len)?);
    let parts = state.space.exactly(&range)?;
    if let Some(block) = state.block_overlapping(start, len).filter(|block| block.kind == Kind::Buffer) {
        return Err(violation(INVALID_VALUE, format!("the buffer at {:#x} has not been freed", block.region.base)));
    }
    state.blocks.range(range).try_for_each(|(_, block)| block.check_unused())?;
    for part in parts {
        state.remove_block(part.start);
        state.space.mappings.remove(&part.start);
    }
    Ok(())
}

pub fn add_buffer(start: u64, len: usize) -> Result {
    let (mut state, range) = (lock(), range_of(start, len)?);
    let parts = state.space.covering(&range).unwrap_or_default();
    let is_accessible = |part: &Range<u64>| state.space.mappings[&part.start].is_accessible;
    if parts.is_empty() || !parts.iter().all(is_accessible) || !start.is_multiple_of(8) {
        return Err(violation(INVALID_VALUE, format!("the buffer {range:#x?} is not accessible, or not aligned")));
    }
    let device = state.space.mappings[&parts[0].start].memory.device;
    let (first, reservation) = state.space.reservation(&range)?;
    if !std::mem::replace(&mut reservation.has_buffers, true) {
        let whole = first..reservation.end;
        reservation.bytes = None;
        state.space.overlapping(&whole).into_iter().for_each(|mapping| state.remove_block(mapping.start));
    }
    if state.block_overlapping(start, len).is_some() {
        return Err(violation(INVALID_VALUE, format!("the buffer {range:#x?} overlaps another")));
    }
    state.add_block(Region::on_device(device, start, len).ok_or(OUT_OF_MEMORY)?, Kind::Buffer, device);
    Ok(())
}

pub fn remove_buffer(start: u64) -> Result {
    let mut state = lock();
    let block = state.blocks.get(&start).filter(|block| block.kind == Kind::Buffer);
    block.ok_or_else(|| state.unknown("buffer", start, INVALID_VALUE))?.check_unused()?;
    state.remove_block(start);
    Ok(())
}
