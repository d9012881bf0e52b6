//! Giving up on work that may never end.
//!
//! A worker is killed. In this process nothing can stop a kernel, so every device that shares the context is lost, and
//! if the work does not end the context is *stranded*: it is never used or released again.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::CHANNELS;
use super::channel::Channel;
use crate::engine::Context;
use crate::model::error::{Error, lost};
use crate::os::clock::Time;
use crate::os::lock;

/// How long the work has to end after an abort.
const GRACE: Duration = Duration::from_secs(1);

impl Channel {
    /// Loses the device without waiting for its work. The keeper must then call `judge_abort`.
    pub fn abort(&self, cause: &Error) {
        let sharers = self.sharers();
        for channel in &sharers {
            let _ = channel.drain_by.compare_exchange(0, Time::after(GRACE).0, SeqCst, SeqCst);
        }
        self.lose(cause);
        sharers.iter().for_each(|channel| channel.lose(&by_another()));
    }

    /// Loses the device, for work that is known not to end.
    pub fn declare_hung(&self, cause: &Error) {
        let sharers = self.sharers();
        self.context().into_iter().for_each(|context| context.strand());
        self.lose(cause);
        for channel in sharers {
            channel.lose(&by_another());
            channel.is_stranded.store(true, SeqCst);
            channel.give_up();
        }
    }

    /// Whether it was aborted while its executor was in this process.
    pub fn was_aborted(&self) -> bool {
        self.drain_by.load(SeqCst) != 0
    }

    /// Whether it was aborted, and its work has neither ended nor been given up.
    pub fn is_draining(&self) -> bool {
        self.was_aborted() && !self.is_drained.load(SeqCst) && !self.is_gone()
    }

    /// Strands the context if aborted work has outlasted its time. Gives the time at which to call again.
    pub fn judge_abort(&self) -> Time {
        if !self.is_draining() {
            return Time::NEVER;
        }
        let limit = Time(self.drain_by.load(SeqCst));
        if limit.has_passed() {
            self.declare_hung(&by_another());
        }
        limit
    }

    fn context(&self) -> Option<Arc<Context>> {
        Some(self.shared.get()?.upgrade()?.context.clone())
    }

    /// The executors in this process that have its context, with its own.
    fn sharers(&self) -> Vec<Arc<Self>> {
        let Some(context) = self.context() else { return Vec::new() };
        let shares = |other: &Arc<Self>| other.context().is_some_and(|theirs| Arc::ptr_eq(&theirs, &context));
        lock(&CHANNELS).iter().filter_map(Weak::upgrade).filter(shares).collect()
    }
}

fn by_another() -> Error {
    lost("another instance's work on this GPU hung, or was aborted, in this process")
}
