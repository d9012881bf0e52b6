//! Pools. Their jobs and runs are in `job.rs`.

use napi_derive::napi;

use super::instance::read_environment;
use crate::abi::*;
use crate::background::completions::Value;
use crate::background::{start, start_cancellable};
use crate::convert::failure::{Result, at_once, check};
use crate::convert::records::{Health, PoolInfo};
use crate::convert::values::{Id, Memory, c_string};

#[napi(object, object_to_js = false)]
pub struct PoolOptions {
    pub ordinals: Vec<u32>,
    pub workers_per_gpu: u32,
    pub in_flight: u32,
    pub queue_limit: u32,
    pub tries: u32,
}

#[napi(catch_unwind)]
pub fn create_pool(queue: u32, call_id: u32, instance: Id, options: PoolOptions) -> Result<()> {
    read_environment(instance)?;
    start(queue, call_id, move || {
        let PoolOptions { ordinals, workers_per_gpu, in_flight, queue_limit, tries } = options;
        let options = cuhold_pool_options {
            ordinals: ordinals.as_ptr(),
            ordinal_count: ordinals.len(),
            workers_per_gpu,
            in_flight,
            queue_limit,
            tries,
            ..sized!(cuhold_pool_options)
        };
        let mut pool = cuhold_pool { id: 0 };
        // SAFETY: the options, their ordinals and the output are locals.
        check(unsafe { cuhold_pool_create(cuhold_instance { id: instance.0 }, &options, &mut pool) })?;
        Ok(Value::Handle(Id(pool.id)))
    })
}

#[napi(catch_unwind)]
pub fn pool_load(queue: u32, call_id: u32, pool: Id, image: Memory) -> Result<()> {
    let pool = cuhold_pool { id: pool.0 };
    let image = image.copy()?;
    start_cancellable(queue, call_id, move || {
        // SAFETY: the image is our own copy, of that size.
        check(unsafe { cuhold_pool_load(pool, image.as_ptr().cast(), image.len() as u64) }).map(Value::Nothing)
    })
}

#[napi(catch_unwind)]
pub fn pool_unload(pool: Id, name: String) -> Result<()> {
    let name = c_string(&name, "a name")?;
    // SAFETY: the name ends with a NUL.
    Ok(check(unsafe { cuhold_pool_unload(cuhold_pool { id: pool.0 }, name.as_ptr()) })?)
}

/// Gives the index of a constant that holds zeros.
#[napi(catch_unwind)]
pub fn pool_alloc_constant(queue: u32, call_id: u32, pool: Id, bytes: f64) -> Result<()> {
    start_cancellable(queue, call_id, move || {
        let mut index = 0;
        // SAFETY: the output is a local.
        check(unsafe { cuhold_pool_constant_alloc(cuhold_pool { id: pool.0 }, bytes as u64, &mut index) })?;
        Ok(Value::Number(index.into()))
    })
}

/// Queues a write of `bytes` bytes of the array, from its offset `from`, at the constant's offset `to`. Gives the
/// ticket, or nothing if the pool has no room.
#[napi(catch_unwind)]
pub fn pool_write_constant(pool: Id, index: u32, to: f64, array: Memory, from: f64, bytes: u32) -> Result<Option<Id>> {
    let from = from as usize;
    let data = array.covering(from.saturating_add(bytes as usize))?.wrapping_byte_add(from);
    let (pool, mut ticket) = (cuhold_pool { id: pool.0 }, cuhold_ticket { id: 0 });
    // SAFETY: the array covers the range, since no JavaScript runs meanwhile, and the output is a local.
    let status = unsafe { cuhold_pool_constant_write(pool, index, to as u64, data, bytes.into(), 0, &mut ticket) };
    Ok(at_once(status)?.then_some(Id(ticket.id)))
}

/// Gives the ticket of a write in parts. Closing that before `pool_end_write` gives the write up.
#[napi(catch_unwind)]
pub fn pool_begin_write(pool: Id, index: u32) -> Result<Id> {
    let mut ticket = cuhold_ticket { id: 0 };
    // SAFETY: the output is a local.
    check(unsafe { cuhold_pool_constant_begin_write(cuhold_pool { id: pool.0 }, index, &mut ticket) })?;
    Ok(Id(ticket.id))
}

#[napi(catch_unwind)]
pub fn pool_end_write(pool: Id, index: u32) -> Result<()> {
    Ok(check(cuhold_pool_constant_end_write(cuhold_pool { id: pool.0 }, index))?)
}

/// Closes a constant or an object. It does nothing if the pool has gone.
#[napi(catch_unwind)]
pub fn pool_close_index(pool: Id, index: u32) {
    cuhold_pool_close_index(cuhold_pool { id: pool.0 }, index);
}

#[napi(catch_unwind)]
pub fn pool_prepare_global(queue: u32, call_id: u32, pool: Id, name: String, bytes: u32) -> Result<()> {
    let pool = cuhold_pool { id: pool.0 };
    let name = c_string(&name, "a variable's name")?;
    start_cancellable(queue, call_id, move || {
        // SAFETY: the name ends with a NUL.
        check(unsafe { cuhold_pool_prepare_global(pool, name.as_ptr(), bytes.into()) }).map(Value::Nothing)
    })
}

/// Sets a variable. It does not wait, because `pool_prepare_global` has had the members find the variable.
#[napi(catch_unwind)]
pub fn pool_set_global(pool: Id, name: String, value: Memory, bytes: u32) -> Result<()> {
    let pool = cuhold_pool { id: pool.0 };
    let name = c_string(&name, "a variable's name")?;
    let value = value.covering(bytes as usize)?;
    // SAFETY: the name ends with a NUL, and the array has that many bytes, since no JavaScript runs meanwhile.
    check(unsafe { cuhold_pool_set_global(pool, name.as_ptr(), value, bytes.into()) })?;
    Ok(())
}

#[napi(catch_unwind)]
pub fn pool_trim(queue: u32, call_id: u32, pool: Id) -> Result<()> {
    start(queue, call_id, move || check(cuhold_pool_trim(cuhold_pool { id: pool.0 })).map(Value::Nothing))
}

#[napi(catch_unwind)]
pub fn pool_info(pool: Id) -> Result<PoolInfo> {
    let mut info = sized!(cuhold_pool_info);
    // SAFETY: the output is a local.
    check(unsafe { cuhold_pool_describe(cuhold_pool { id: pool.0 }, &mut info) })?;
    Ok(info.into())
}

#[napi(catch_unwind)]
pub fn pool_health(pool: Id, member: u32) -> Result<Health> {
    let mut health = sized!(cuhold_health);
    // SAFETY: the output is a local.
    check(unsafe { cuhold_pool_health(cuhold_pool { id: pool.0 }, member, &mut health) })?;
    Ok(health.into())
}
