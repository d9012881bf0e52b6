//! A pool's constants.

use std::ffi::c_void;

use super::boundary::{boundary, input_bytes, output};
use super::handles::{cuhold_pool, cuhold_ticket};
use super::status::cuhold_status;
use crate::pool::calls::constant;
use crate::runtime::ops;

/// Makes a constant with these contents, and gives its index for cuhold_arg_constant. It waits as cuhold_pool_load
/// does.
///
/// A constant is a durable buffer: each GPU has one copy, however many members it has, and the host has none. A run
/// that writes to it faults. If its memory is damaged, the runs that need it give STALE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pool_constant(
    pool: cuhold_pool,
    data: *const c_void,
    bytes: u64,
    out_index: *mut u32,
) -> cuhold_status {
    boundary("cuhold_pool_constant", || {
        // SAFETY: each is NULL or valid, as the header requires.
        let (out, data) = unsafe { (output(out_index, "out_index")?, input_bytes(data, bytes, "data")?) };
        *out = constant::holding(pool.id, data)?;
        Ok(())
    })
}

/// cuhold_pool_constant, for one that holds zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pool_constant_alloc(
    pool: cuhold_pool,
    bytes: u64,
    out_index: *mut u32,
) -> cuhold_status {
    boundary("cuhold_pool_constant_alloc", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out_index, "out_index") }?;
        *out = constant::alloc(pool.id, bytes)?;
        Ok(())
    })
}

/// Queues a write to part of a constant. Earlier runs see none of it, also if they are run again, and later runs see
/// all of it. No loss interrupts it for good, and it cannot be cancelled. Its ticket has a result once every GPU has
/// it.
///
/// `data` is copied, and counts towards the queue's limits until then. `timeout_ms` is how long to wait for room in a
/// full queue; after TIMEOUT nothing is written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pool_constant_write(
    pool: cuhold_pool,
    index: u32,
    offset: u64,
    data: *const c_void,
    bytes: u64,
    timeout_ms: u32,
    out_or_null: *mut cuhold_ticket,
) -> cuhold_status {
    boundary("cuhold_pool_constant_write", || {
        // SAFETY: each is NULL or valid, as the header requires.
        let (out, data) = unsafe {
            (
                (!out_or_null.is_null()).then(|| output(out_or_null, "out")).transpose()?,
                input_bytes(data, bytes, "data")?,
            )
        };
        let ticket = constant::write(pool.id, index, offset, data, timeout_ms)?;
        match out {
            Some(out) => out.id = ticket,
            None => drop(ops::close(ticket)),
        }
        Ok(())
    })
}

/// Begins a write in parts, for data that is too large to be copied at once. Until cuhold_pool_constant_end_write, the
/// constant's writes all take this call's turn: earlier runs see none of them, and later ones, also those of clients,
/// wait and see them all. Four parts have room even in a full queue. Never waits.
///
/// The ticket has a result once the write has been ended and every GPU has it. Closing or cancelling it before the end
/// gives the write up. If it had a part by then, or a part fails, the runs that need the constant give STALE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pool_constant_begin_write(
    pool: cuhold_pool,
    index: u32,
    out: *mut cuhold_ticket,
) -> cuhold_status {
    boundary("cuhold_pool_constant_begin_write", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = constant::begin_write(pool.id, index)?;
        Ok(())
    })
}

/// Says that a write in parts has had its last one. Never waits.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_pool_constant_end_write(pool: cuhold_pool, index: u32) -> cuhold_status {
    boundary("cuhold_pool_constant_end_write", || constant::end_write(pool.id, index))
}
