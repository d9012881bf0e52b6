//! What only an executor inside the host's process can offer: its context and its raw streams.

mod foreign;

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use super::registry::{self, report_loss};
use super::shared::{Shared, feed_key};
use crate::engine::{self, Context};
use crate::executor::protocol::channel::Channel;
use crate::executor::protocol::queue::Queue;
use crate::model::error::{Error, Result, error, fail};
use crate::model::kernel::parameter::Access;
use crate::model::work::command::Mark;

pub struct Local(Arc<Shared>);

impl Local {
    /// Fails if the device is lost, or is driven from a worker.
    pub fn of(channel: &Channel) -> Result<Self> {
        channel.check()?;
        if channel.has_worker() {
            let advice = match engine::check_usable(channel.names.lock().ordinal) {
                Ok(()) => "load CUDA code of your own as a library, or use CUHOLD_MODE_IN_PROCESS",
                Err(_) => {
                    "after a fault, a hang or a fork, CUDA code of your own can run only as a library, or in a new \
                     process"
                }
            };
            fail!(
                Unsupported,
                "this device is driven from a worker process, so its context, streams and addresses do not exist here; \
                 {advice}"
            );
        }
        registry::find(channel).map(Self).ok_or_else(|| error!(Internal, "the device's executor is not running"))
    }

    /// Runs `action` with the context current or, if the device is lost, without.
    pub fn in_context<T>(channel: &Channel, action: impl FnOnce(Result<&Self>) -> T) -> T {
        match Self::of(channel).and_then(|local| local.enter().map(|()| local)) {
            Ok(local) => {
                let result = action(Ok(&local));
                Self::leave();
                result
            }
            Err(loss) => action(Err(loss)),
        }
    }

    /// Makes the context current on this thread. A failure loses the device.
    pub fn enter(&self) -> Result<()> {
        let context = &self.0.context;
        self.lose_on_error(context.verify().and_then(|()| context.push()))
    }

    /// Loses the device if a kernel of the host's own has faulted. The context is current.
    pub fn look_for_fault(&self) -> Result<()> {
        self.lose_on_error(self.0.look_for_fault())
    }

    /// The same, after waiting for all the work in the context.
    pub fn synchronize(&self) -> Result<()> {
        self.lose_on_error(self.0.context.synchronize())
    }

    fn lose_on_error(&self, result: Result<()>) -> Result<()> {
        result.inspect_err(|error| report_loss(&self.0.channel, error)).or_else(|_| self.0.channel.check())
    }

    /// Undoes this thread's latest `enter`.
    pub fn leave() {
        Context::pop();
    }

    pub fn raw_stream(&self, stream: u64) -> Result<usize> {
        let raw = self.0.feeds.lock().get(&feed_key(stream)).map(|feed| feed.stream.raw());
        raw.ok_or_else(|| error!(Internal, "a stream was destroyed before its call"))
    }

    /// Lets a stream go on after the `Command::Call` that ends at the mark, and was given the buffers at `addresses`.
    pub fn end_call(channel: &Channel, queue: &Queue, mark: Mark, addresses: &[u64], failure: Option<&Error>) {
        if (failure.is_some() || channel.has_spoilt())
            && let Ok(Self(shared)) = Self::of(channel)
        {
            let pointers = addresses.iter().map(|&address| (address, Access::Write));
            shared.change_spoilt(|spoilt| spoilt.compute(None, pointers, failure));
        }
        if let Some(error) = failure {
            queue.failures.push(mark.position, error);
        }
        queue.released.fetch_max(mark.position, Release);
        channel.announce(mark.stream);
    }
}
