//! Starting an executor's threads, and what they do when they fail.

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::registry::report_loss;
use crate::executor::protocol::channel::{Channel, Side};
use crate::gate;
use crate::model::error::{Error, Result, Status};
use crate::os::thread::{self, Thread};

/// `report_loss` on an executor's thread, which at exit goes no further.
pub fn lose(channel: &Channel, cause: Error) {
    report_loss(channel, &cause);
    if cause.status == Status::Exiting {
        thread::sleep_forever();
    }
}

/// Whether an error concerns the whole device, and not only the command that met it.
pub fn is_fatal(error: &Error) -> bool {
    matches!(error.status, Status::DeviceLost | Status::Exiting)
}

/// Starts a thread whose failure or panic loses the device.
pub fn spawn(
    name: &'static CStr,
    channel: Arc<Channel>,
    body: impl FnOnce() -> Result<()> + Send + 'static,
    at_end: impl FnOnce() + Send + 'static,
) -> Result<Thread> {
    thread::spawn(name, move || {
        let body = || match &channel.side {
            Side::Both { environment, .. } => environment.apply(body),
            _ => body(),
        };
        if let Err(error) = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|p| Err(Error::from_panic(&*p))) {
            lose(&channel, error);
        }
        if gate::is_exiting() {
            thread::sleep_forever();
        }
        at_end();
    })
}
