//! The threads that run libraries' code, which may block. No other thread of the executor's waits for them.

pub mod caller;
mod calling;
mod capturing;
pub mod chores;
pub mod observer;

use std::ffi::CStr;
use std::sync::Arc;
use std::time::Duration;

use super::shared::Shared;
use super::threads::spawn;
use crate::executor::protocol::channel::Side;
use crate::model::error::Result;
use crate::os::crash;
use crate::os::thread::Thread;

/// The longest that a watchdog bears with a library's code for seeming to load something, or with a destructor.
const PATIENCE: Duration = Duration::from_secs(60);

fn is_worker(shared: &Shared) -> bool {
    matches!(shared.channel.side, Side::Worker)
}

fn start(
    name: &'static CStr,
    shared: &Arc<Shared>,
    body: impl FnOnce(&Shared) -> Result<()> + Send + 'static,
) -> Result<Thread> {
    let (channel, shared) = (shared.channel.clone(), shared.clone());
    let run = move || {
        if is_worker(&shared) {
            crash::report_on_this_thread();
        }
        body(&shared)
    };
    spawn(name, channel, run, || ())
}
