//! Which GPUs the driver shows.

use super::environment::{self, Environment, ONLY_GPU};
use super::variable;
use crate::model::device::DeviceInfo;
use crate::model::error::{Error, error};

const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

impl Environment {
    /// For a worker that must open this very GPU. Its ordinal could mean another there: the driver in the host may have
    /// read other variables than ours, and a GPU before it may have dropped out since.
    pub fn showing_only(&self, gpu: &DeviceInfo) -> Self {
        let mut narrowed = self.clone();
        // A MIG instance is not named by such a UUID, and is left to the variables that first showed it.
        if !gpu.name.contains("MIG") {
            narrowed.set(VARIABLE, &gpu.uuid);
            narrowed.set(ONLY_GPU, &gpu.uuid);
        }
        narrowed
    }
}

/// What the driver in this process calls the GPU that the host knows by `ordinal`.
pub fn drivers_ordinal(ordinal: u32) -> u32 {
    if variable(ONLY_GPU).is_some() { 0 } else { ordinal }
}

/// The error for an ordinal that the driver does not show.
pub fn no_such_device(ordinal: u32, count: u32) -> Error {
    if let Some(uuid) = variable(ONLY_GPU) {
        return error!(NoDevice, "the driver no longer shows GPU {ordinal}, {}; see nvidia-smi", uuid.display());
    }
    let shown = match count {
        0 => "no GPU".to_owned(),
        1 => "only GPU 0".to_owned(),
        _ => format!("{count} GPUs, 0 to {}", count - 1),
    };
    error!(NoDevice, "there is no GPU {ordinal}: the driver shows {shown}; {}", visible_devices())
}

/// Quotes the variable that hides GPUs. Only the driver interprets it.
pub fn visible_devices() -> String {
    match environment::read(VARIABLE) {
        Some(value) => format!("check {VARIABLE}={value:?}"),
        None => format!("{VARIABLE} is not set, so compare with nvidia-smi"),
    }
}
