//! Finding, opening and describing GPUs.

use std::ffi::c_char;
use std::mem::offset_of;

use super::boundary::{Growable, boundary, output, text_field};
use super::handles::{cuhold_device, cuhold_instance};
use super::status::cuhold_status;
use crate::model::device::DeviceInfo;
use crate::runtime::ops::{self, device, listing};

/// What a GPU is, and its limits.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_device_info {
    pub struct_size: usize,
    /// Ends with a NUL.
    pub name: [c_char; 256],
    /// As CUDA_VISIBLE_DEVICES accepts it for a whole GPU; for a MIG instance, ask `nvidia-smi -L`. Ends with a NUL.
    pub uuid: [c_char; 48],
    pub memory_bytes: u64,
    pub ordinal: u32,
    /// The compute capability.
    pub compute_major: u32,
    pub compute_minor: u32,
    pub multiprocessors: u32,
    pub warp_size: u32,
    pub max_block_threads: u32,
    pub max_block: [u32; 3],
    pub max_grid: [u32; 3],
    /// Shared memory for one block, static and dynamic together.
    pub max_shared_bytes: u32,
    /// The driver's CUDA version: 12040 is 12.4.
    pub driver_version: u32,
    /// 1 in exclusive-process compute mode, in which only one process at a time can use the GPU.
    pub is_exclusive: u32,
    /// 1 under NVIDIA's Multi-Process Service, where a fault reaches other processes. Drivers say so since CUDA 12.3.
    pub has_mps: u32,
}

/// In earlier releases.
const INFO_SIZES: &[usize] = &[offset_of!(cuhold_device_info, is_exclusive)];

impl From<&DeviceInfo> for cuhold_device_info {
    fn from(info: &DeviceInfo) -> Self {
        Self {
            struct_size: 0,
            name: text_field(&info.name),
            uuid: text_field(&info.uuid),
            memory_bytes: info.memory_bytes,
            ordinal: info.ordinal,
            compute_major: info.compute[0],
            compute_minor: info.compute[1],
            multiprocessors: info.multiprocessors,
            warp_size: info.warp_size,
            max_block_threads: info.max_block_threads,
            max_block: info.max_block,
            max_grid: info.max_grid,
            max_shared_bytes: info.max_shared_bytes,
            driver_version: info.driver_version,
            is_exclusive: info.is_exclusive.into(),
            has_mps: info.has_mps.into(),
        }
    }
}

/// How a GPU's memory is used.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct cuhold_memory_info {
    pub struct_size: usize,
    pub total_bytes: u64,
    /// What no process holds, plus what this instance keeps for reuse.
    pub free_bytes: u64,
    /// This instance's buffers on the GPU, with those that are closed but still waiting for work to end.
    pub buffer_bytes: u64,
    /// This instance's pinned buffers for the GPU, counted in the same way.
    pub pinned_bytes: u64,
    /// Pinned memory that this instance keeps for copies between the GPU and ordinary memory.
    pub staging_bytes: u64,
}

/// How many GPUs the driver shows. A driver with no GPU gives OK and 0; no driver gives NO_DRIVER.
///
/// Never initialises CUDA in the caller's process: a helper process answers, within 30 seconds. The answer is kept
/// until a variable that affects it, such as CUDA_VISIBLE_DEVICES, changes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_device_count(out: *mut u32) -> cuhold_status {
    boundary("cuhold_device_count", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        *out = listing::count(None)?;
        Ok(())
    })
}

/// Describes the GPU with this ordinal without opening it, in the same way as cuhold_device_count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_device_describe(ordinal: u32, out: *mut cuhold_device_info) -> cuhold_status {
    boundary("cuhold_device_describe", || {
        // SAFETY: NULL or valid and writable, as the header requires.
        unsafe { Growable::since(INFO_SIZES, out, "out")?.write((&listing::describe(None, ordinal)?).into()) };
        Ok(())
    })
}

/// cuhold_device_count, with the variables and the program that an instance took last. It does not read the
/// environment, so it is safe while another thread changes that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_instance_device_count(instance: cuhold_instance, out: *mut u32) -> cuhold_status {
    boundary("cuhold_instance_device_count", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        *out = listing::count(Some(instance.id))?;
        Ok(())
    })
}

/// cuhold_device_describe, in the same way as cuhold_instance_device_count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_instance_device_describe(
    instance: cuhold_instance,
    ordinal: u32,
    out: *mut cuhold_device_info,
) -> cuhold_status {
    boundary("cuhold_instance_device_describe", || {
        // SAFETY: NULL or valid and writable, as the header requires.
        unsafe {
            Growable::since(INFO_SIZES, out, "out")?.write((&listing::describe(Some(instance.id), ordinal)?).into())
        };
        Ok(())
    })
}

/// Opens a GPU, and gives a new handle each time. May wait.
///
/// The process's first open of a GPU retains its primary context, which other CUDA libraries share. The instance
/// keeps its use of the context until cuhold_shutdown, so opening the same GPU again costs almost nothing.
///
/// A lost device gives DEVICE_LOST while the instance has a handle to restart it with, and is otherwise restarted here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_device_open(
    instance: cuhold_instance,
    ordinal: u32,
    out: *mut cuhold_device,
) -> cuhold_status {
    boundary("cuhold_device_open", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = ops::open(instance.id, ordinal)?;
        Ok(())
    })
}

/// Describes an open device. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_device_properties(
    device: cuhold_device,
    out: *mut cuhold_device_info,
) -> cuhold_status {
    boundary("cuhold_device_properties", || {
        // SAFETY: NULL or valid and writable, as the header requires.
        unsafe { Growable::since(INFO_SIZES, out, "out")?.write((&device::properties(device.id)?).into()) };
        Ok(())
    })
}

/// Says how the device's memory is used. May wait, though not for kernels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_device_memory(device: cuhold_device, out: *mut cuhold_memory_info) -> cuhold_status {
    boundary("cuhold_device_memory", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { Growable::new(out, "out") }?;
        let device::Memory { total_bytes, free_bytes, buffer_bytes, pinned_bytes, staging_bytes } =
            device::memory(device.id)?;
        let info =
            cuhold_memory_info { struct_size: 0, total_bytes, free_bytes, buffer_bytes, pinned_bytes, staging_bytes };
        // SAFETY: an output is writable.
        unsafe { out.write(info) };
        Ok(())
    })
}

/// Waits for all the work that this instance has so far submitted to the GPU, on any stream.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_device_wait(device: cuhold_device, timeout_ms: u32) -> cuhold_status {
    boundary("cuhold_device_wait", || device::wait(device.id, timeout_ms))
}
