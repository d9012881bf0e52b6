//! What only an executor inside the host's process can offer: its context and its raw streams.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use super::channel::Channel;
use super::feeder::{Shared, feed_key};
use super::queue::Queue;
use super::report_loss;
use crate::engine::{self, Context};
use crate::model::argument::Access;
use crate::model::command::{HOUSE_STREAM, Mark};
use crate::model::error::{Error, Result, error, fail};
use crate::os::lock;

pub struct Local(Arc<Shared>);

impl Local {
    /// Makes the context current on this thread. A failure loses the device.
    pub fn enter(&self) -> Result<()> {
        let context = &self.0.context;
        self.heed(context.verify().and_then(|()| context.push()))
    }

    /// Loses the device if a kernel of the host's own has faulted. The context is current.
    pub fn look_for_fault(&self) -> Result<()> {
        let Shared { context, feeds, .. } = &*self.0;
        let ask = || lock(feeds).get(&feed_key(HOUSE_STREAM)).map_or(Ok(true), |house| house.stream.is_idle());
        self.heed(context.verify().and_then(|()| context.beside_captures(ask)).map(drop))
    }

    /// The same, after waiting for all the work in the context.
    pub fn synchronize(&self) -> Result<()> {
        self.heed(self.0.context.synchronize())
    }

    fn heed(&self, result: Result<()>) -> Result<()> {
        result.inspect_err(|error| report_loss(&self.0.channel, error)).or_else(|_| self.0.channel.check())
    }

    /// Undoes this thread's latest `enter`.
    pub fn leave() {
        Context::pop();
    }

    pub fn raw_stream(&self, stream: u64) -> Result<usize> {
        let raw = lock(&self.0.feeds).get(&feed_key(stream)).map(|feed| feed.stream.raw());
        raw.ok_or_else(|| error!(Internal, "a stream was destroyed before its call"))
    }
}

impl Channel {
    pub fn local(&self) -> Result<Local> {
        self.check()?;
        if self.has_worker() {
            let advice = match engine::check_usable(self.record().ordinal) {
                Ok(()) => "use CUHOLD_MODE_IN_PROCESS for CUDA code of your own",
                Err(_) => "after a fault, a hang or a fork, CUDA code of your own can run only in a new process",
            };
            fail!(
                Unsupported,
                "this device is driven from a worker process, so its context, streams and addresses do not exist here; \
                 {advice}"
            );
        }
        let shared = self.shared.get().and_then(|shared| shared.upgrade());
        shared.map(Local).ok_or_else(|| error!(Internal, "the device's executor is not running"))
    }

    /// Runs `action` with the context current or, if the device is lost, without.
    pub fn in_context<T>(&self, action: impl FnOnce(Result<&Local>) -> T) -> T {
        match self.local().and_then(|local| local.enter().map(|()| local)) {
            Ok(local) => (action(Ok(&local)), Local::leave()).0,
            Err(loss) => action(Err(loss)),
        }
    }

    /// Lets a stream go on after the `Command::Call` that ends at the mark, and was given the buffers at `addresses`.
    pub fn end_call(&self, queue: &Queue, mark: Mark, addresses: &[u64], failure: Option<&Error>) {
        if (failure.is_some() || self.has_spoilt())
            && let Ok(Local(shared)) = self.local()
        {
            let pointers = addresses.iter().map(|&address| (address, Access::Write));
            shared.change_spoilt(|spoilt| spoilt.compute(None, pointers, failure));
        }
        if let Some(error) = failure {
            queue.failures.post(mark.position, error);
        }
        queue.released.store(mark.position, Release);
        self.announce(mark.stream);
    }
}
