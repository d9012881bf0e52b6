//! The one way to the host's functions, any of which may end the thread that it is called on.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::diagnostics::log::log;
use crate::gate;
use crate::os::clock::Time;
use crate::os::unwind::{Ending, catch_ending};
use crate::runtime::ops::{self, enter};

/// An interpreter that is finalising ends each thread that calls it, and then frees what the next callback would need.
/// So a thread of ours waits this long for the process to exit, before it calls anything more.
const PAUSE: Duration = Duration::from_secs(1);

/// Whether any thread has set `PUT_OFF`. It spares every export a look at a thread-local.
static HAS_PUT_OFF: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The end of one of the host's threads, until the export that it is in has finished.
    static PUT_OFF: Cell<Option<Ending>> = const { Cell::new(None) };
}

/// Runs `function`, which only calls the host's. Gives `None` if that ended the thread instead of returning.
///
/// A thread of ours then goes on with its work. One of the host's ends as it leaves the export.
pub(super) fn call<T>(function: impl FnOnce() -> T + Copy) -> Option<T> {
    catch_ending(function).map_err(survive).ok()
}

#[cold]
fn survive(ending: Ending) {
    if !ops::is_in_callback() {
        HAS_PUT_OFF.store(true, Relaxed);
        return PUT_OFF.set(Some(ending));
    }
    // Only once, as the callback may be a listener.
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if !HAS_WARNED.swap(true, Relaxed) {
        log!(Warn, "a callback ended its thread, which is cuhold's and goes on; return from a callback instead");
    }
    enter::leave_all();
    let end = Time::after(PAUSE);
    while !end.has_passed() && !gate::is_exiting() {
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Ends this thread, if a function of the host's asked for that during the export that is about to return.
///
/// # Safety
/// As for [`Ending::resume`].
#[inline(always)]
pub(super) unsafe fn end_thread_if_asked() {
    if HAS_PUT_OFF.load(Relaxed)
        && let Some(ending) = PUT_OFF.take()
    {
        // SAFETY: the caller's contract.
        unsafe { ending.resume() }
    }
}
