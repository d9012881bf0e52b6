//! Listing GPUs through a helper process, so that the caller never initialises CUDA and may still fork.

use std::ffi::OsString;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::diagnostics::log;
use crate::model::device::{DeviceInfo, version_name};
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::os::environment::{self, Environment};
use crate::os::helper;
use crate::os::visible::no_such_device;
use crate::runtime::deadline::Deadline;
use crate::runtime::instance::Instance;
use crate::{engine, gate};

const LIMIT_MS: u32 = 30_000;
/// The variables that can change the answer.
const VARIABLES: [&str; 3] = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "LD_LIBRARY_PATH"];
const OWN_VARIABLES: &[u8] = b"CUHOLD_";

struct Listing {
    variables: Vec<(OsString, OsString)>,
    devices: Vec<DeviceInfo>,
}

/// As the instance `owner` would find them; or with none, as the environment now shows them.
pub fn count(owner: Option<u64>) -> Result<u32> {
    Ok(list(owner)?.1.len() as u32)
}

pub fn describe(owner: Option<u64>, ordinal: u32) -> Result<DeviceInfo> {
    let (environment, devices) = list(owner)?;
    let missing = || environment.apply(|| no_such_device(ordinal, devices.len() as u32));
    devices.get(ordinal as usize).cloned().ok_or_else(missing)
}

fn list(owner: Option<u64>) -> Result<(Arc<Environment>, &'static [DeviceInfo])> {
    gate::check()?;
    log::read_level();
    let environment = match owner {
        Some(owner) => {
            let state = Instance::of(owner, Kind::Instance)?.lock();
            state.check_open(owner)?;
            state.settings.environment.clone()
        }
        None => Environment::capture(None)?.into(),
    };
    list_by(&environment, &Deadline::new(LIMIT_MS)?).map(|devices| (environment, devices))
}

/// Fails if there is no GPU.
pub fn all_ordinals(environment: &Environment, deadline: &Deadline) -> Result<Vec<u32>> {
    match list_by(environment, deadline)?.len() as u32 {
        0 => Err(environment.apply(|| no_such_device(0, 0))),
        count => Ok((0..count).collect()),
    }
}

/// Runs the `cuhold` program, unless the answer is known.
fn list_by(environment: &Environment, deadline: &Deadline) -> Result<&'static [DeviceInfo]> {
    // Without a lock, for the sake of forks. A replaced listing is leaked, as others may be reading it.
    static LATEST: AtomicPtr<Listing> = AtomicPtr::new(ptr::null_mut());
    let matters =
        |name: &OsString| VARIABLES.iter().any(|v| name == v) || name.as_encoded_bytes().starts_with(OWN_VARIABLES);
    let variables = environment.variables().filter(|(name, _)| matters(name));
    let variables: Vec<_> = variables.map(|(name, value)| (name.clone(), value.clone())).collect();
    // SAFETY: the pointer is null, or came from a box that is never freed.
    if let Some(listing) = unsafe { LATEST.load(Acquire).as_ref() }.filter(|listing| listing.variables == variables) {
        return Ok(&listing.devices);
    }

    let seconds = f64::from(deadline.timeout_ms) / 1000.0;
    let go_on = || match deadline.at.has_passed() {
        true => fail!(Timeout, "the driver did not answer within {seconds} s; try nvidia-smi"),
        false => gate::check(),
    };
    let answer = environment.apply(|| helper::ask(environment, "probe", &[], &go_on))?;
    let devices = helper::decode::<Result<Vec<DeviceInfo>>>(&answer)??;
    if devices.is_empty() {
        return Ok(&[]);
    }
    let listing: &Listing = Box::leak(Box::new(Listing { variables, devices }));
    LATEST.store(ptr::from_ref(listing).cast_mut(), Release);
    Ok(&listing.devices)
}

/// The whole of `cuhold probe`.
pub fn serve_probe() -> ! {
    environment::enter_hosts_directory();
    helper::answer(|_| helper::encode(&engine::list()))
}

/// For `cuhold doctor`: the path and the version of the driver, which this loads.
pub fn identify_driver() -> Result<(String, String), String> {
    engine::identify_driver().map(|(path, version)| (path, version_name(version))).map_err(|why| why.message)
}
