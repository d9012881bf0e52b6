//! The executors in this process. A fault reaches them all, and an abort all those on its GPU.

use std::ptr;
use std::sync::{Arc, Weak};

use super::shared::Shared;
use crate::engine;
use crate::executor::protocol::channel::Channel;
use crate::model::error::{Error, Result};
use crate::os::lock::Lock;

/// It is locked only after `gate::claim_driver`, so never in a forked child that inherited it locked.
static EXECUTORS: Lock<Vec<Weak<Shared>>> = Lock::new(Vec::new());

/// Fails if the GPU has become useless in this process, which the executor would otherwise never be told.
pub fn add(shared: &Arc<Shared>) -> Result<()> {
    let mut executors = EXECUTORS.lock();
    executors.retain(|executor| executor.strong_count() > 0);
    executors.push(Arc::downgrade(shared));
    engine::check_usable(shared.context.info.ordinal)
}

pub fn all() -> Vec<Arc<Shared>> {
    EXECUTORS.lock().iter().filter_map(Weak::upgrade).collect()
}

/// The executor of a channel whose device has opened, if it is in this process and has not ended.
pub fn find(channel: &Channel) -> Option<Arc<Shared>> {
    if channel.has_worker() {
        return None;
    }
    EXECUTORS.lock().iter().filter_map(Weak::upgrade).find(|shared| ptr::eq(&*shared.channel, channel))
}

/// Loses the device, for an error that leaves its executor unable to go on. A fault loses every other here too.
pub fn report_loss(channel: &Channel, cause: &Error) {
    channel.lose(cause);
    if let Some(fault) = engine::fault() {
        for shared in all() {
            shared.channel.lose(fault);
        }
    }
}
