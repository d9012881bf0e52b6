//! The one way in which our threads run the host's functions, and what such a function may not do.

use std::cell::Cell;
use std::ptr;

use crate::executor::Channel;
use crate::gate;
use crate::model::error::{Result, fail};

/// What a thread of ours is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callback {
    /// A watch, a listener, a stream call or a destructor. It may not wait.
    Brief,
    /// A restore hook. It may wait, though not for its own restart. Only it may use the channel at this address.
    RestoreHook { channel: usize },
}

/// Why a thread must end at once, without touching its instance.
pub enum Stop {
    Exiting,
    /// The host's function forked, and this is the child's copy of the thread.
    Forked,
}

thread_local!(static RUNNING: Cell<Option<Callback>> = const { Cell::new(None) });

/// Runs `function`, which calls the host's, unless exit has begun. The caller holds no lock.
///
/// The thread stays under the callback's rules until `finish`, because the host's code also runs when a hook is
/// released, and in the destructors of thread-locals.
pub fn run<T>(callback: Callback, function: impl FnOnce() -> T) -> Result<T, Stop> {
    if gate::is_exiting() {
        return Err(Stop::Exiting);
    }
    let generation = gate::generation();
    RUNNING.set(Some(callback));
    let result = function();
    if gate::generation() == generation { Ok(result) } else { Err(Stop::Forked) }
}

/// For a thread that goes on to make calls of its own.
pub fn finish() {
    RUNNING.set(None);
}

/// Whether this is one of our threads, and is running a function of the host's.
pub fn is_in_callback() -> bool {
    RUNNING.get().is_some()
}

/// Whether this thread is running the restore hook of the link that has this channel.
pub fn is_restoring(channel: &Channel) -> bool {
    RUNNING.get() == Some(Callback::RestoreHook { channel: ptr::from_ref(channel).addr() })
}

/// Refuses a call that may wait, inside a brief callback.
pub fn may_wait(timeout_ms: u32) -> Result<()> {
    if timeout_ms != 0 && matches!(RUNNING.get(), Some(Callback::Brief)) {
        fail!(WouldDeadlock, "this call may wait, which a callback must not; hand the work to another thread");
    }
    Ok(())
}

/// Refuses a call that waits for restarts, inside a restore hook.
pub fn may_wait_for_restart(timeout_ms: u32) -> Result<()> {
    if timeout_ms != 0 && matches!(RUNNING.get(), Some(Callback::RestoreHook { .. })) {
        fail!(WouldDeadlock, "a restore hook cannot wait for a restart or a shutdown; return a failure instead");
    }
    Ok(())
}
