//! Pools. The calls that take an inbox may wait, as those of `slow_calls.rs` do.

use napi_derive::napi;

use crate::abi::*;
use crate::failure::{Result, check};
use crate::inbox::Value;
use crate::records::{Health, PoolInfo};
use crate::slow_calls::{read_environment, start, start_cancellable};
use crate::values::{Id, Memory, c_string};

#[napi(object, object_to_js = false)]
pub struct PoolOptions {
    pub ordinals: Vec<u32>,
    pub workers_per_gpu: u32,
    pub in_flight: u32,
    pub queue_limit: u32,
    pub tries: u32,
}

#[napi(catch_unwind)]
pub fn create_pool(inbox: u32, ticket: u32, instance: Id, options: PoolOptions) -> Result<()> {
    read_environment(instance)?;
    start(inbox, ticket, move || {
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
        Ok(Value::A(Id(pool.id)))
    })
}

#[napi(catch_unwind)]
pub fn pool_load(inbox: u32, ticket: u32, pool: Id, image: Memory) -> Result<()> {
    let (pool, image) = (cuhold_pool { id: pool.0 }, image.copy()?);
    start_cancellable(inbox, ticket, move || {
        // SAFETY: the image is our own copy, of that size.
        check(unsafe { cuhold_pool_load(pool, image.as_ptr().cast(), image.len() as u64) }).map(Value::F)
    })
}

/// Gives the constant's index.
#[napi(catch_unwind)]
pub fn pool_constant(inbox: u32, ticket: u32, pool: Id, data: Memory) -> Result<()> {
    let (pool, data) = (cuhold_pool { id: pool.0 }, data.copy()?);
    start_cancellable(inbox, ticket, move || {
        let mut index = 0;
        // SAFETY: the data is our own copy, of that size, and the output is a local.
        check(unsafe { cuhold_pool_constant(pool, data.as_ptr().cast(), data.len() as u64, &mut index) })?;
        Ok(Value::B(index.into()))
    })
}

#[napi(catch_unwind)]
pub fn pool_prepare_global(inbox: u32, ticket: u32, pool: Id, name: String, bytes: u32) -> Result<()> {
    let (pool, name) = (cuhold_pool { id: pool.0 }, c_string(&name, "a variable's name")?);
    start_cancellable(inbox, ticket, move || {
        // SAFETY: the name ends with a NUL.
        check(unsafe { cuhold_pool_prepare_global(pool, name.as_ptr(), bytes.into()) }).map(Value::F)
    })
}

/// For a variable that has been prepared, so that it does not wait.
#[napi(catch_unwind)]
pub fn pool_set_global(pool: Id, name: String, value: Memory, bytes: u32) -> Result<()> {
    let (pool, name) = (cuhold_pool { id: pool.0 }, c_string(&name, "a variable's name")?);
    let value = value.covering(bytes as usize)?;
    // SAFETY: the name ends with a NUL, and the array has that many bytes, since no JavaScript runs meanwhile.
    check(unsafe { cuhold_pool_set_global(pool, name.as_ptr(), value, bytes.into()) })?;
    Ok(())
}

#[napi(catch_unwind)]
pub fn pool_trim(inbox: u32, ticket: u32, pool: Id) -> Result<()> {
    start(inbox, ticket, move || check(cuhold_pool_trim(cuhold_pool { id: pool.0 })).map(Value::F))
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
