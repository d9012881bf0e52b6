//! Waiting for another library to finish with a buffer that it was lent.

use std::sync::atomic::Ordering::Relaxed;

use super::Service;
use crate::executor::server::shared::Shared;
use crate::executor::server::threads::is_fatal;
use crate::model::error::Result;
use crate::model::work::request::{Request, Resource};
use crate::os::clock::Time;

impl Service {
    pub(super) fn end_loans(&mut self) -> Result<()> {
        for loan in std::mem::take(&mut self.loans) {
            if self.is_over(loan.request) {
                self.answer(loan)?;
            } else {
                self.loans.push(loan);
            }
        }
        Ok(())
    }

    /// The other library's work goes on after our device is lost, unless the context itself has failed.
    fn is_over(&self, request: Request) -> bool {
        let Request::Destroy(Resource::Loan(Some(stamp))) = request else { return self.await_all_work() };
        let Shared { context, stamps, .. } = &*self.shared;
        // SAFETY: only this thread destroys the stamp.
        let has_passed = context.verify().and_then(|()| unsafe { stamps.has_passed(context, stamp) });
        self.lose_if_fatal(&has_passed);
        has_passed.unwrap_or(true)
    }

    /// Only a teardown asks for this, so nothing else is held up. Gives `false` if the driver refuses, as it does while
    /// a stream is being captured.
    fn await_all_work(&self) -> bool {
        let Shared { context, channel, .. } = &*self.shared;
        // Another library's work is not for the watchdog to judge.
        channel.slow_until.store(Time::NEVER.0, Relaxed);
        let waited = context.synchronize();
        channel.service_turns.fetch_add(1, Relaxed);
        channel.slow_until.store(0, Relaxed);
        self.lose_if_fatal(&waited);
        waited.err().as_ref().is_none_or(is_fatal)
    }
}
