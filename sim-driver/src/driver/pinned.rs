//! Page-locked host memory. Every device reaches it at its host address, and it dies with the context that pinned it.

use super::memory::Kind;
use super::{State, context, healthy};
use crate::abi::Out;
use crate::region::{Access, Region};
use crate::status::*;

const READ_ONLY: u32 = 8;

/// # Safety
/// The range stays valid while it is registered.
pub unsafe fn register(host: *mut u8, len: usize, flags: u32) -> Result {
    let mut state = healthy()?;
    let (_, device) = state.current()?;
    require(!host.is_null() && len > 0 && flags <= 0xf && is_mapped(host, len), INVALID_VALUE)?;
    require(state.block_overlapping(host as u64, len).is_none(), ALREADY_REGISTERED)?;
    // SAFETY: by this function's contract.
    let region = unsafe { Region::borrowed(host, len) };
    if flags & READ_ONLY != 0 {
        region.allow(Access::Read);
    }
    state.add_block(region, Kind::Registered, device);
    Ok(())
}

pub fn allocate(out: Out<usize>, len: usize, flags: u32) -> Result {
    let mut state = healthy()?;
    let (_, device) = state.current()?;
    out.check()?;
    require(flags <= 7, INVALID_VALUE)?;
    if len == 0 {
        return out.set(0);
    }
    out.set(state.add_block(Region::shared_host(len).ok_or(OUT_OF_MEMORY)?, Kind::HostAllocated, device).base as usize)
}

/// With unified addressing all pinned memory is mapped, whatever flags it was pinned with.
pub fn device_pointer(out: Out<u64>, host: *mut u8, flags: u32) -> Result {
    let state = healthy()?;
    state.current()?;
    require(
        flags == 0 && state.block_at(host as u64).is_some_and(|block| block.region.device.is_none()),
        INVALID_VALUE,
    )?;
    out.set(host as u64)
}

pub fn unregister(host: *mut u8) -> Result {
    unpin(host, Kind::Registered, NOT_REGISTERED)
}

pub fn free(host: *mut u8) -> Result {
    if host.is_null() { Ok(()) } else { unpin(host, Kind::HostAllocated, INVALID_VALUE) }
}

fn unpin(host: *mut u8, kind: Kind, unknown: Code) -> Result {
    let base = host as u64;
    let checked_len = |state: &State| -> Result<usize> {
        let block = state.blocks.get(&base).filter(|block| block.kind == kind);
        let block = block.ok_or_else(|| state.unknown("pinned range", base, unknown))?;
        block.check_unused()?;
        Ok(block.region.len)
    };
    let state = healthy()?;
    checked_len(&state)?;
    let mut state = context::stall(state)?;
    let len = checked_len(&state)?;
    let mapped = is_mapped(host, len);
    state.remove_block(base);
    if mapped { Ok(()) } else { Err(violation(INVALID_VALUE, format!("{base:#x} was unmapped while pinned"))) }
}

fn is_mapped(host: *mut u8, len: usize) -> bool {
    // SAFETY: no precondition.
    let lead = host as usize % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // SAFETY: an asynchronous `msync` changes nothing, and fails if the range has a hole.
    len <= isize::MAX as usize
        && unsafe { libc::msync(host.wrapping_sub(lead).cast(), lead + len, libc::MS_ASYNC) } == 0
}
