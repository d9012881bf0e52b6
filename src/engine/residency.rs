//! Measuring, as a module loads, how many blocks of each of its kernels the GPU runs at once.

use std::collections::BTreeMap;

use super::call::call;
use super::context::Context;
use crate::driver::code;
use crate::driver::sys::CUdevice_attribute::*;
use crate::driver::sys::CUfunction;
use crate::model::error::Result;
use crate::model::kernel::Kernel;
use crate::model::kernel::residency::{MAX_BLOCK_WARPS, Residency};

type Row = [u8; MAX_BLOCK_WARPS];

/// Sets each kernel's `residency`, on a GPU that has cooperative launches.
///
/// # Safety
/// The kernels' functions are loaded.
pub(super) unsafe fn measure(context: &Context, kernels: &mut [Kernel]) -> Result<()> {
    let (device, info) = (context.device, &context.info);
    if device.attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? == 0 {
        return Ok(());
    }
    let multiprocessor_shared_bytes = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?;
    let reserved_bytes = device.attribute(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)?;
    let mut known = BTreeMap::new();
    for kernel in kernels {
        kernel.residency = Some(Residency {
            multiprocessors: info.multiprocessors,
            // SAFETY: the caller's contract.
            blocks_by_warps: unsafe { blocks_by_warps(context, kernel, &mut known) }?,
            multiprocessor_shared_bytes,
            fixed_shared_bytes: kernel.static_shared_bytes + reserved_bytes,
            // The driver has no attribute for it. These are from cuda_occupancy.h.
            shared_unit_bytes: if info.compute[0] < 8 { 256 } else { 128 },
        });
    }
    Ok(())
}

/// `known` saves measuring every size for each of a module's kernels, of which there may be thousands.
///
/// # Safety
/// The kernel's function is loaded.
unsafe fn blocks_by_warps(context: &Context, kernel: &Kernel, known: &mut BTreeMap<[u32; 3], Row>) -> Result<Row> {
    // SAFETY: the caller's contract.
    let blocks = |threads| unsafe { blocks_of(context, kernel.function as CUfunction, threads) };
    let mut row = Row::default();
    if let Some(block) = kernel.required_block {
        let threads = block.into_iter().fold(1, u32::saturating_mul);
        if let Some(place) = row.get_mut(Residency::index(threads)) {
            *place = blocks(threads)?;
        }
        return Ok(row);
    }
    // Registers set how many warps fit. Whatever else a kernel uses caps its blocks, and so shows with the smallest.
    let key = [kernel.registers, kernel.max_block_threads, blocks(1)?.into()];
    if let Some(&row) = known.get(&key) {
        return Ok(row);
    }
    for (place, threads) in row.iter_mut().zip(Residency::sizes(kernel.max_block_threads)) {
        *place = blocks(threads)?;
    }
    known.insert(key, row);
    Ok(row)
}

/// Where the driver has no answer, gives a number that refuses no launch: the module may never need one.
///
/// # Safety
/// The function is loaded.
unsafe fn blocks_of(context: &Context, function: CUfunction, threads: u32) -> Result<u8> {
    let driver = context.driver();
    let threads = threads as i32;
    let mut blocks = 0;
    // SAFETY: the caller's contract, and the output is writable.
    let outcome =
        unsafe { call!(driver, cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, function, threads, 0)) };
    if ![code::INVALID_VALUE, code::INVALID_CLUSTER_SIZE].contains(&outcome.code) {
        outcome.check()?;
    }
    Ok(u8::try_from(blocks).ok().filter(|&blocks| blocks > 0).unwrap_or(u8::MAX))
}
