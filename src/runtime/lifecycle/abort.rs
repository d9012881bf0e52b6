//! Aborting a device: losing it on purpose, without waiting for its work.

use crate::executor;
use crate::model::error::{Result, lost};
use crate::model::id::Kind;
use crate::runtime::instance::Instance;

pub fn abort(device: u64) -> Result<()> {
    let mut state = Instance::of(device, Kind::Device)?.lock();
    let (link, _) = state.device(device)?;
    // A device that another library destroyed has no work left. Aborting it would bar a restart in this process.
    if link.channel.check().is_ok() {
        executor::abort(&link.channel, &lost("cuhold_device_abort was called"));
    }
    Ok(())
}
