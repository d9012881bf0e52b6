//! Listing GPUs through a helper process, so that the caller never initialises CUDA and may still fork.

use std::ffi::OsString;
use std::path::Path;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::wait::Deadline;
use crate::model::device::{DeviceInfo, no_such_device, version_name};
use crate::model::error::{Result, fail};
use crate::os::{helper, process};
use crate::{engine, gate};

const LIMIT_MS: u32 = 30_000;
/// The variables that can change the answer.
const VARIABLES: [&str; 3] = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "LD_LIBRARY_PATH"];
const OWN_VARIABLES: &[u8] = b"CUHOLD_";

struct Listing {
    environment: Vec<(OsString, OsString)>,
    devices: Vec<DeviceInfo>,
}

pub fn count() -> Result<u32> {
    Ok(list()?.len() as u32)
}

pub fn describe(ordinal: u32) -> Result<DeviceInfo> {
    let devices = list()?;
    devices.get(ordinal as usize).cloned().ok_or_else(|| no_such_device(ordinal, devices.len() as u32))
}

fn list() -> Result<&'static [DeviceInfo]> {
    gate::check()?;
    list_by(&process::program(), &Deadline::new(LIMIT_MS)?)
}

/// `program` is the `cuhold` program, which is run unless the answer is known.
pub(super) fn list_by(program: &Path, deadline: &Deadline) -> Result<&'static [DeviceInfo]> {
    // Without a lock, for the sake of forks. A replaced listing is leaked, as others may be reading it.
    static LATEST: AtomicPtr<Listing> = AtomicPtr::new(ptr::null_mut());
    let matters =
        |name: &OsString| VARIABLES.iter().any(|v| name == v) || name.as_encoded_bytes().starts_with(OWN_VARIABLES);
    let environment: Vec<_> = std::env::vars_os().filter(|(name, _)| matters(name)).collect();
    // SAFETY: the pointer is null, or came from a box that is never freed.
    if let Some(listing) = unsafe { LATEST.load(Acquire).as_ref() }.filter(|listing| listing.environment == environment)
    {
        return Ok(&listing.devices);
    }

    let seconds = f64::from(deadline.timeout_ms) / 1000.0;
    let go_on = || match deadline.at.has_passed() {
        true => fail!(Timeout, "the driver did not answer within {seconds} s; try nvidia-smi"),
        false => gate::check(),
    };
    let devices = helper::decode::<Result<Vec<DeviceInfo>>>(&helper::ask(program, "probe", &[], &go_on)?)??;
    if devices.is_empty() {
        return Ok(&[]);
    }
    let listing: &Listing = Box::leak(Box::new(Listing { environment, devices }));
    LATEST.store(ptr::from_ref(listing).cast_mut(), Release);
    Ok(&listing.devices)
}

/// The whole of `cuhold probe`.
pub fn serve_probe() -> ! {
    helper::answer(|_| helper::encode(&engine::list()))
}

/// For `cuhold doctor`: the path and the version of the driver, which this loads.
pub fn identify_driver() -> Result<(String, String), String> {
    engine::identify_driver().map(|(path, version)| (path, version_name(version))).map_err(|why| why.message)
}
