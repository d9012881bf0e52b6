//! Giving up on work that may never end.
//!
//! A worker is killed. In this process nothing can stop a kernel, so every device that shares the context is lost, and
//! if the work does not end the context is *stranded*: it is never used or released again.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::registry;
use super::shared::Shared;
use crate::executor::protocol::channel::Channel;
use crate::executor::protocol::phase::ExecutorPhase;
use crate::model::error::{Error, lost};
use crate::os::clock::Time;

/// How long the work has to end after an abort.
const GRACE: Duration = Duration::from_secs(1);

/// Loses the device without waiting for its work. The link's supervisor must then call `strand_if_overdue`.
pub fn abort(channel: &Channel, cause: &Error) {
    let sharers = sharers(channel);
    for shared in &sharers {
        let _ = shared.channel.drain_by.compare_exchange(0, Time::after(GRACE).0, SeqCst, SeqCst);
    }
    channel.lose(cause);
    for shared in sharers {
        shared.channel.lose(&by_another());
    }
}

/// Loses the device, for work that is known not to end.
pub fn declare_hung(channel: &Channel, cause: &Error) {
    let sharers = sharers(channel);
    if let Some(shared) = sharers.first() {
        shared.context.strand();
    }
    channel.lose(cause);
    for shared in sharers {
        shared.channel.lose(&by_another());
        shared.channel.announce_phase(ExecutorPhase::Stranded);
    }
}

/// Strands the context if aborted work has outlasted its time. Gives the time at which to call again.
pub fn strand_if_overdue(channel: &Channel) -> Time {
    if !channel.is_draining() {
        return Time::NEVER;
    }
    let limit = Time(channel.drain_by.load(SeqCst));
    if limit.has_passed() {
        declare_hung(channel, &by_another());
    }
    limit
}

/// The executors in this process that use the channel's context, with its own. None, for a worker's channel.
fn sharers(channel: &Channel) -> Vec<Arc<Shared>> {
    let Some(own) = registry::find(channel) else { return Vec::new() };
    registry::all().into_iter().filter(|other| Arc::ptr_eq(&other.context, &own.context)).collect()
}

fn by_another() -> Error {
    lost("another instance's work on this GPU hung, or was aborted, in this process")
}
