//! Losing a device, and learning that it is lost.
//!
//! Whichever side meets the failure leaves its cause on the board, and rings every bell. Each side then *latches* the
//! cause: it makes a copy of its own, which is what all its calls give from then on.

use super::channel::{Channel, Side};
use super::phase::ExecutorPhase;
use crate::engine;
use crate::model::error::{Error, Result, Status, error, lost};
use crate::model::loss::{PROCESS_ADVICE, RESTART_ADVICE};
use crate::os::clock::Time;
use crate::os::relay::Relay;

impl Channel {
    /// Whether this side has latched a loss. One that is only on the board takes `check` to notice.
    pub fn is_lost(&self) -> bool {
        self.cause.get().is_some()
    }

    /// Latches any loss that the other side has reported, and fails with the first cause if the device is lost.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_lost() || self.loss.is_full() { self.check_slowly() } else { Ok(()) }
    }

    #[cold]
    fn check_slowly(&self) -> Result<()> {
        self.notice_loss();
        self.cause.get().cloned().map_or(Ok(()), Err)
    }

    /// Latches any loss that the other side has reported.
    pub fn notice_loss(&self) {
        if !self.is_lost()
            && let Some((_, cause)) = self.loss.read()
        {
            self.latch(&cause);
        }
    }

    /// Keeps the first cause, and wakes everyone. A worker is killed.
    pub fn lose(&self, cause: &Error) {
        self.loss.set(0, cause);
        if let Side::Worker = self.side {
            self.await_first_cause();
        }
        match self.loss.read() {
            Some((_, first)) => self.latch(&first),
            // Another thread is writing its cause, or a corrupt worker has overwritten the board.
            None => self.latch(cause),
        }
    }

    /// A worker must not act on a loss that the host cannot see yet. The host would take a request that failed for it
    /// as a failure on a healthy device. Whoever is writing the cause latches it next, and so rings the bell.
    fn await_first_cause(&self) {
        while let epoch = self.service.epoch()
            && self.loss.is_being_written()
        {
            self.service.sleep(epoch, Time::NEVER);
        }
    }

    #[cold]
    fn latch(&self, cause: &Error) {
        self.cause.get_or_init(|| self.explain(cause));
        if self.has_worker() {
            self.phases.advance(ExecutorPhase::Gone);
            self.attachments.hang_up();
        }
        for lane in &self.lanes {
            lane.bell.ring();
        }
        self.service.ring();
        self.progress.ring_regardless();
    }

    /// The error that the host's calls are to give: the cause, the work that is suspected, and what to do.
    fn explain(&self, cause: &Error) -> Error {
        let (relay, allows_worker) = match &self.side {
            Side::Worker => return cause.clone(),
            Side::Both { .. } if cause.status == Status::Exiting => return cause.clone(),
            Side::Both { allows_worker, .. } => (None, *allows_worker),
            Side::Host(relay) => (Some(relay), true),
        };
        let cause = if cause.status == Status::DeviceLost { cause.clone() } else { lost(&cause.message) };
        let mut cause = with_assertion(cause.message, relay);
        if let Some((_, chore)) = self.chore.read() {
            cause += &format!(". It was {}", chore.message);
        }
        let mut names = self.names.lock();
        let told = names.report_loss(&cause, self.is_dismissed());
        let is_curable = allows_worker || engine::check_usable(names.ordinal).is_ok();
        error!(DeviceLost, "{told}{}", if is_curable { RESTART_ADVICE } else { PROCESS_ADVICE })
    }
}

/// Adds the text of a kernel's failed assertion, which the driver writes to standard error before it reports the fault.
/// `relay` is the worker's standard error, if there is a worker.
fn with_assertion(cause: String, relay: Option<&Relay>) -> String {
    // This also relays whatever else the worker has written, ahead of the host's own report.
    let text = relay.and_then(Relay::read_assertion);
    match text {
        _ if !cause.contains("CUDA_ERROR_ASSERT") => cause,
        Some(text) => format!("{cause}: {text}"),
        None => format!("{cause}; the driver has written the assertion's text to standard error"),
    }
}
