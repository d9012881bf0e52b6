//! Listing, opening and restarting GPUs, and asking about them.

use napi_derive::napi;

use super::instance::read_environment;
use crate::abi::*;
use crate::background::completions::Value;
use crate::background::start;
use crate::convert::failure::{Outcome, Result, at_once, check};
use crate::convert::records::{Health, Properties};
use crate::convert::values::Id;

/// An instance that only carries the environment from the JavaScript thread, where it is safe to read, to another.
struct TemporaryInstance(cuhold_instance);

impl Drop for TemporaryInstance {
    fn drop(&mut self) {
        cuhold_shutdown(self.0, 0);
    }
}

#[napi(catch_unwind)]
pub fn list_devices(queue: u32, call_id: u32) -> Result<()> {
    let options = cuhold_options { mode: CUHOLD_MODE_AUTO, ..sized!(cuhold_options) };
    let mut instance = cuhold_instance { id: 0 };
    // SAFETY: both are locals.
    check(unsafe { cuhold_init(&options, &mut instance) })?;
    let temporary = TemporaryInstance(instance);
    start(queue, call_id, move || {
        let _shut_down_afterwards = temporary;
        let mut count = 0;
        // SAFETY: the output is a local.
        check(unsafe { cuhold_instance_device_count(instance, &mut count) })?;
        let describe = |ordinal| {
            let mut info = sized!(cuhold_device_info);
            // SAFETY: the output is a local.
            check(unsafe { cuhold_instance_device_describe(instance, ordinal, &mut info) }).map(|()| info.into())
        };
        (0..count).map(describe).collect::<Outcome<_>>().map(Value::Devices)
    })
}

#[napi(catch_unwind)]
pub fn open_device(queue: u32, call_id: u32, instance: Id, ordinal: u32) -> Result<()> {
    read_environment(instance)?;
    start(queue, call_id, move || {
        let mut device = cuhold_device { id: 0 };
        // SAFETY: the output is a local.
        check(unsafe { cuhold_device_open(cuhold_instance { id: instance.0 }, ordinal, &mut device) })?;
        Ok(Value::Handle(Id(device.id)))
    })
}

/// Begins a restart, or cuts the pause before one short. Until that ends, it throws a TIMEOUT that says why.
#[napi(catch_unwind)]
pub fn restart_device(device: Id) -> Result<()> {
    Ok(check(cuhold_device_restart(cuhold_device { id: device.0 }, 0))?)
}

#[napi(catch_unwind)]
pub fn restart_automatically(device: Id) -> Result<()> {
    // SAFETY: there is no hook, so nothing is called and nothing reads the context.
    Ok(check(unsafe { cuhold_device_auto_restart(cuhold_device { id: device.0 }, None, None, std::ptr::null_mut()) })?)
}

#[napi(catch_unwind)]
pub fn device_memory(queue: u32, call_id: u32, device: Id) -> Result<()> {
    start(queue, call_id, move || {
        let mut info = sized!(cuhold_memory_info);
        // SAFETY: the output is a local.
        check(unsafe { cuhold_device_memory(cuhold_device { id: device.0 }, &mut info) })?;
        Ok(Value::MemoryUse(info.into()))
    })
}

#[napi(catch_unwind)]
pub fn trim_device(queue: u32, call_id: u32, device: Id) -> Result<()> {
    start(queue, call_id, move || check(cuhold_device_trim(cuhold_device { id: device.0 })).map(Value::Nothing))
}

#[napi(catch_unwind)]
pub fn device_properties(device: Id) -> Result<Properties> {
    let mut info = sized!(cuhold_device_info);
    // SAFETY: the output is a local.
    check(unsafe { cuhold_device_properties(cuhold_device { id: device.0 }, &mut info) })?;
    Ok(info.into())
}

#[napi(catch_unwind)]
pub fn health(device: Id) -> Result<Health> {
    let mut health = sized!(cuhold_health);
    // SAFETY: the output is a local.
    check(unsafe { cuhold_device_health(cuhold_device { id: device.0 }, &mut health) })?;
    Ok(health.into())
}

#[napi(catch_unwind)]
pub fn dropped_writes(device: Id) -> Result<f64> {
    let mut count = 0;
    // SAFETY: the output is a local.
    check(unsafe { cuhold_device_dropped_writes(cuhold_device { id: device.0 }, &mut count) })?;
    Ok(count as f64)
}

#[napi(catch_unwind)]
pub fn abort(device: Id) -> Result<()> {
    Ok(check(cuhold_device_abort(cuhold_device { id: device.0 }))?)
}

#[napi(catch_unwind)]
pub fn poll_device(device: Id) -> Result<bool> {
    at_once(cuhold_device_wait(cuhold_device { id: device.0 }, 0))
}
