//! `cuhold devices`.

use std::ffi::{CStr, c_char};

use cuhold::ffi::*;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    ordinal: u32,
    pub name: String,
    uuid: String,
    pub memory: u64,
    pub compute_capability: String,
    multiprocessors: u32,
    driver_version: u32,
}

pub fn json() -> Result<String, String> {
    serde_json::to_string_pretty(&list()?).map(|text| text + "\n").map_err(|why| why.to_string())
}

pub fn table() -> Result<String, String> {
    let devices = list()?;
    if devices.is_empty() {
        return Ok(describe(0).err().unwrap_or_default() + "\n");
    }
    let width = devices.iter().map(|device| device.name.len()).max().unwrap_or(0);
    let mut text = format!("GPU  {:width$}  {:>10}  compute  UUID\n", "name", "memory");
    for Device { ordinal, name, uuid, memory, compute_capability, .. } in devices {
        text += &format!("{ordinal:<3}  {name:width$}  {:>6} MiB  {compute_capability:7}  {uuid}\n", memory >> 20);
    }
    Ok(text)
}

/// GPU 0's, as a compiler names it.
pub fn first_architecture() -> Result<String, String> {
    Ok(format!("sm_{}", describe(0)?.compute_capability.replace('.', "")))
}

pub fn list() -> Result<Vec<Device>, String> {
    let mut count = 0;
    // SAFETY: the output is writable.
    check(unsafe { cuhold_device_count(&mut count) })?;
    (0..count).map(describe).collect()
}

pub fn info(ordinal: u32) -> Result<cuhold_device_info, String> {
    // SAFETY: the struct is all integers, so zeros are valid; and it is writable.
    unsafe {
        let mut info = cuhold_device_info { struct_size: size_of::<cuhold_device_info>(), ..std::mem::zeroed() };
        check(cuhold_device_describe(ordinal, &mut info)).map(|()| info)
    }
}

fn describe(ordinal: u32) -> Result<Device, String> {
    let info = info(ordinal)?;
    // SAFETY: its texts end with a NUL.
    let (name, uuid) = unsafe { (text(info.name.as_ptr()), text(info.uuid.as_ptr())) };
    Ok(Device {
        ordinal,
        name,
        uuid,
        memory: info.memory_bytes,
        compute_capability: format!("{}.{}", info.compute_major, info.compute_minor),
        multiprocessors: info.multiprocessors,
        driver_version: info.driver_version,
    })
}

/// The error is the library's message, without the function's name.
pub fn check(status: cuhold_status) -> Result<(), String> {
    if status == CUHOLD_OK {
        return Ok(());
    }
    // SAFETY: the last error is never NULL, and ends with a NUL.
    let message = unsafe { text(cuhold_last_error()) };
    Err(message.split_once(": ").map_or(&*message, |(_, reason)| reason).to_owned())
}

/// # Safety
/// `start` points to text that ends with a NUL.
unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller's contract.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}
