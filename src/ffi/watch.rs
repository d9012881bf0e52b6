//! Learning of completion without waiting.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::boundary::{boundary, output, status_of};
use super::handles::cuhold_watch;
use super::status::{CUHOLD_OK, cuhold_status};
use crate::gate;
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::os::socket::{self, Signal};
use crate::pool::calls::watch::{watch_members, watch_remote, watch_room, watch_ticket};
use crate::runtime::ops::restart;
use crate::runtime::ops::watch::{self, Action, When};

/// For a stream or a device: the work submitted so far has finished. For an event: it is reached. For a transfer: a
/// step can advance it. For a ticket: its run has a result. For a function's result: waiting for it would not block.
pub const CUHOLD_WHEN_DONE: u32 = 1;
/// For a stream or a pool, remote or not: at least half of its queue is free, unless more has been submitted since.
pub const CUHOLD_WHEN_ROOM: u32 = 2;
/// For a device: it is lost, or already was. For a pool: a member is next lost. The status is DEVICE_LOST, or CLOSED if
/// shutdown or the pool's end comes first. For a remote pool: its owner has gone, and the status is DISCONNECTED.
pub const CUHOLD_WHEN_LOST: u32 = 3;
/// For a device, lost or not: the restart under way, or else the next, has ended. The status is that of
/// cuhold_device_restart, or CLOSED if shutdown comes first. A loss alone does not fire it. For a pool: a member
/// next comes back.
pub const CUHOLD_WHEN_RESTARTED: u32 = 4;
/// For a device, lost or not: a try of a restart has replaced it, and now waits for the host to reload what was lost
/// and call cuhold_watch_restored. This is the restore hook of a host with an event loop. The status is OK, or CLOSED
/// if shutdown comes first.
pub const CUHOLD_WHEN_RESTORING: u32 = 5;

/// Called with OK, or with the status that a wait would have given; cuhold_last_error() then says why.
pub type cuhold_callback = Option<unsafe extern "C" fn(context: *mut c_void, status: cuhold_status)>;

fn condition(when: u32) -> Result<When> {
    match when {
        CUHOLD_WHEN_DONE => Ok(When::Done),
        CUHOLD_WHEN_ROOM => Ok(When::Room),
        CUHOLD_WHEN_LOST => Ok(When::Lost),
        CUHOLD_WHEN_RESTARTED => Ok(When::Restarted),
        CUHOLD_WHEN_RESTORING => Ok(When::Restoring),
        _ => fail!(InvalidArgument, "`when` is {when}, which is not one of CUHOLD_WHEN_*"),
    }
}

fn make_watch(id: u64, when: When, action: Action) -> Result<u64> {
    match (Kind::of(id), when) {
        (Some(Kind::Ticket), When::Done) => watch_ticket(id, action),
        (Some(Kind::Pool), When::Room) => watch_room(id, action),
        (Some(Kind::Pool), When::Lost) => watch_members(id, true, action),
        (Some(Kind::Pool), When::Restarted) => watch_members(id, false, action),
        (Some(Kind::Remote), When::Room) => watch_remote(id, false, action),
        (Some(Kind::Remote), When::Lost) => watch_remote(id, true, action),
        _ => watch::watch(id, when, action),
    }
}

/// Calls `callback` once, when the condition `when` holds for the handle `id` or its device is lost. Never waits.
///
/// The callback runs on a cuhold thread that feeds no stream, with no lock held, perhaps before this call returns. A
/// device's watches are served one at a time, so keep it short. Inside it, a call that may wait gives WOULD_DEADLOCK.
/// A shutdown lets it run, until the shutdown's deadline. It never starts at exit or in a forked child.
///
/// The watch closes itself as it fires. Closing it earlier cancels it: OK means that the callback will never run, and
/// CLOSED that it was too late.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_watch_callback(
    id: u64,
    when: u32,
    callback: cuhold_callback,
    context: *mut c_void,
    out: *mut cuhold_watch,
) -> cuhold_status {
    boundary("cuhold_watch_callback", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        let Some(callback) = callback else { fail!(InvalidArgument, "`callback` is NULL") };
        let context = context.expose_provenance();
        let fire = move |result: Result<()>| {
            let status = status_of("cuhold_watch_callback", result);
            // SAFETY: the host gave this function and context to be called once, from another thread.
            super::callback::call(|| unsafe { callback(std::ptr::with_exposed_provenance_mut(context), status) });
        };
        out.id = make_watch(id, condition(when)?, Box::new(fire))?;
        Ok(())
    })
}

/// The same as cuhold_watch_callback, for poll or epoll. The descriptor becomes readable when the watch fires, and a
/// read then gives one cuhold_status. If the watch is cancelled, a read gives end of file.
///
/// The descriptor is the caller's, to close at any time. It is non-blocking and close-on-exec; -1 after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_watch_descriptor(
    id: u64,
    when: u32,
    out_descriptor: *mut c_int,
    out: *mut cuhold_watch,
) -> cuhold_status {
    boundary("cuhold_watch_descriptor", || {
        // SAFETY: each is NULL or valid, as the header requires.
        let (out, out_descriptor) = unsafe { (output(out, "out"), output(out_descriptor, "out_descriptor")?) };
        *out_descriptor = -1;
        let out = out?;
        let when = condition(when)?;
        gate::check()?;
        let (signal, descriptor) = Signal::new()?;
        let fire = |result: Result<()>| {
            let status = result.map_or_else(|error| error.status as cuhold_status, |()| CUHOLD_OK);
            signal.send(&status.to_ne_bytes());
        };
        out.id = make_watch(id, when, Box::new(fire))?;
        *out_descriptor = socket::into_number(descriptor);
        Ok(())
    })
}

/// Ends the restoring that a watch for CUHOLD_WHEN_RESTORING began. Never waits. Call it once the work that reloads the
/// device has finished, with NULL or else why that failed.
///
/// A failure fails that try of the restart, as a hook's does: the next try has a fresh context, and waits only for a
/// new watch, so make that first. If this call does not come within the instance's call_timeout_ms of that, the
/// restart gives up, and this then gives CLOSED.
///
/// While the restart waits, every thread can use the device, so the host must hold its other work back. On the thread
/// that made the watch, cuhold_device_restart returns OK as soon as the restoring is due.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_watch_restored(watch: cuhold_watch, failure_or_null: *const c_char) -> cuhold_status {
    boundary("cuhold_watch_restored", || {
        // SAFETY: NULL or text that ends with a NUL, as the header requires.
        let failure =
            (!failure_or_null.is_null()).then(|| unsafe { CStr::from_ptr(failure_or_null) }.to_string_lossy());
        restart::report_restored(watch.id, failure.as_deref())
    })
}
