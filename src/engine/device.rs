//! Initialising the driver and describing its GPUs. None of this needs a context.

use std::ffi::CStr;

use super::call::call;
use crate::driver::sys::CUcomputemode::CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
use crate::driver::sys::CUdevice_attribute::*;
use crate::driver::sys::{CUdevice, CUdevice_attribute, CUuuid};
use crate::driver::{self, Driver, code};
use crate::gate::{self, Moment};
use crate::model::device::DeviceInfo;
use crate::model::error::{Result, fail};
use crate::os::visible::{drivers_ordinal, no_such_device, visible_devices};

/// An attribute that is newer than the names that we build with.
const MPS_ENABLED: u32 = 133;
const MPS_ENABLED_SINCE: u32 = 12_030;

#[derive(Clone, Copy)]
pub(super) struct Device {
    pub driver: &'static Driver,
    pub handle: CUdevice,
    pub ordinal: u32,
}

/// Describes every GPU. This initialises CUDA, so only a helper process calls it.
pub fn list() -> Result<Vec<DeviceInfo>> {
    let (_, count) = initialise()?;
    (0..count).map(|ordinal| Device::find(ordinal)?.describe()).collect()
}

/// The driver's path and version. This loads it, so only a helper process calls it.
pub fn identify_driver() -> Result<(String, u32)> {
    driver::load().map(|driver| (driver.path.clone(), driver.version))
}

/// Gives the driver and how many GPUs it shows.
fn initialise() -> Result<(&'static Driver, u32)> {
    // One pass covers it all, so that exit cannot slip in between cuInit and our handler's registration.
    let _pass = gate::pass_to_open()?;
    let driver = driver::load()?;
    gate::claim_driver()?;
    // SAFETY: no flags are defined.
    let outcome = unsafe { call!(driver, cuInit(0)) };
    gate::watch_exit(Moment::DriverInitialised);
    match outcome.code {
        code::NO_DEVICE => return Ok((driver, 0)),
        code::INVALID_DEVICE => fail!(NoDevice, "{}; {}", outcome.describe(), visible_devices()),
        code::STUB_LIBRARY => fail!(NoDriver, "the driver found is the CUDA toolkit's stub, which is only for linking"),
        // The fork may have come before cuhold was loaded, so this is the only sign of it.
        code::NOT_INITIALIZED => fail!(Forked, "{}, so it seems that {}", outcome.describe(), gate::forked().message),
        _ => outcome.check()?,
    }
    let mut count = 0;
    // SAFETY: the output is writable.
    unsafe { call!(driver, cuDeviceGetCount(&mut count)) }.check()?;
    Ok((driver, count as u32))
}

impl Device {
    pub fn find(ordinal: u32) -> Result<Self> {
        let (driver, count) = initialise()?;
        let shown_as = drivers_ordinal(ordinal);
        if shown_as >= count {
            return Err(no_such_device(ordinal, count));
        }
        let mut handle = 0;
        // SAFETY: the output is writable.
        unsafe { call!(driver, cuDeviceGet(&mut handle, shown_as as i32)) }.check()?;
        Ok(Self { driver, handle, ordinal })
    }

    pub fn attribute(self, which: CUdevice_attribute) -> Result<u32> {
        self.attribute_numbered(which as u32)
    }

    fn attribute_numbered(self, which: u32) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the output is writable.
        unsafe { call!(self.driver, cuDeviceGetAttribute(&mut value, which, self.handle)) }.check()?;
        Ok(value as u32)
    }

    pub fn describe(self) -> Result<DeviceInfo> {
        let (mut name, mut uuid, mut memory) = ([0_u8; 256], CUuuid { bytes: [0; 16] }, 0);
        // SAFETY: each output is writable, and the name keeps its last NUL.
        unsafe {
            call!(self.driver, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, self.handle))
                .check()?;
            call!(self.driver, cuDeviceGetUuid_v2(&mut uuid, self.handle)).check()?;
            call!(self.driver, cuDeviceTotalMem_v2(&mut memory, self.handle)).check()?;
        }
        let hex: String = uuid.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let three = |x, y, z| Result::<_>::Ok([self.attribute(x)?, self.attribute(y)?, self.attribute(z)?]);
        Ok(DeviceInfo {
            ordinal: self.ordinal,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            uuid: format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]),
            memory_bytes: memory as u64,
            compute: [
                self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ],
            multiprocessors: self.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            warp_size: self.attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
            max_block_threads: self.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_block: three(
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            )?,
            max_grid: three(
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
            )?,
            max_shared_bytes: self
                .attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                .max(self.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
            driver_version: self.driver.version,
            is_exclusive: self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)? == CU_COMPUTEMODE_EXCLUSIVE_PROCESS as u32,
            has_mps: self.driver.version >= MPS_ENABLED_SINCE && self.attribute_numbered(MPS_ENABLED)? != 0,
        })
    }
}
