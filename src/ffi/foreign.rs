//! Another library's streams, events and memory.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut as pointer;

use super::boundary::{boundary, output, status_of};
use super::callback;
use super::handles::{cuhold_buffer, cuhold_stream};
use super::interop::cuhold_destructor;
use super::status::cuhold_status;
use crate::model::error::{Result, fail};
use crate::model::foreign::Foreign;
use crate::model::kernel::element::Element;
use crate::runtime::ops::foreign::{self, Destructor, Loan};

pub(super) fn stream_at(raw_stream: *mut c_void) -> Foreign {
    Foreign::Stream(raw_stream.expose_provenance())
}

fn event_at(raw_event: *mut c_void) -> Result<Foreign> {
    if raw_event.is_null() {
        fail!(InvalidArgument, "`raw_event` is NULL");
    }
    Ok(Foreign::Event(raw_event.expose_provenance()))
}

/// Has the stream's later work wait, on the GPU, for the work so far in `raw_stream`. That is a CUstream or cudaStream_t
/// of the same GPU's primary context, and NULL is CUDA's default stream. It waits only for room, as a launch does.
///
/// This and the other calls that take a raw stream or event need in-process mode, and call the driver on this thread. A
/// raw stream that is being captured into a graph gives UNSUPPORTED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_stream_follow_foreign(stream: cuhold_stream, raw_stream: *mut c_void) -> cuhold_status {
    // SAFETY: the raw stream is alive, as the header requires.
    boundary("cuhold_stream_follow_foreign", || unsafe { foreign::follow(stream.id, stream_at(raw_stream)) })
}

/// The same for the latest record of a CUevent or cudaEvent_t, which may be recorded again or destroyed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_stream_follow_foreign_event(
    stream: cuhold_stream,
    raw_event: *mut c_void,
) -> cuhold_status {
    // SAFETY: the raw event is alive, as the header requires.
    boundary("cuhold_stream_follow_foreign_event", || unsafe { foreign::follow(stream.id, event_at(raw_event)?) })
}

/// Has the later work of `raw_stream` wait, on the GPU, for the stream's work so far.
///
/// It returns once the driver has been given that work, and does not wait for the GPU to do it. But the driver takes
/// about 200 commands ahead, and what follows a function or a stream call is given to it only when that has returned.
///
/// If one of those commands failed, and no wait has reported that, this gives the failure and orders nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_stream_precede_foreign(
    stream: cuhold_stream,
    raw_stream: *mut c_void,
    timeout_ms: u32,
) -> cuhold_status {
    boundary("cuhold_stream_precede_foreign", || {
        // SAFETY: the raw stream is alive, as the header requires.
        unsafe { foreign::precede(stream.id, stream_at(raw_stream), timeout_ms) }
    })
}

/// The same, but it records `raw_event` after the stream's work so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_stream_precede_foreign_event(
    stream: cuhold_stream,
    raw_event: *mut c_void,
    timeout_ms: u32,
) -> cuhold_status {
    boundary("cuhold_stream_precede_foreign_event", || {
        // SAFETY: the raw event is alive, as the header requires.
        unsafe { foreign::precede(stream.id, event_at(raw_event)?, timeout_ms) }
    })
}

/// Makes a buffer of another library's memory on the stream's GPU. Work on any stream that uses it first waits for the
/// work so far in `raw_stream`, as with cuhold_stream_follow_foreign. It does not count towards memory_limit.
///
/// If this succeeds, `release_or_null` is called as cuhold_adopt's destructor is: once the buffer has been closed or
/// has gone stale, and no work uses it. Keep the memory until then. That holds after a loss too, so it is
/// never called if work that hung or was aborted has not ended. Two buffers over the same memory are not ordered
/// with each other across streams.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_buffer_borrow(
    stream: cuhold_stream,
    address: u64,
    bytes: u64,
    raw_stream: *mut c_void,
    release_or_null: cuhold_destructor,
    owner: *mut c_void,
    out: *mut cuhold_buffer,
) -> cuhold_status {
    boundary("cuhold_buffer_borrow", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        let owner = owner.expose_provenance();
        let release = release_or_null.map(|release| -> Destructor {
            Box::new(move |state| {
                let state = status_of("cuhold_buffer_borrow", state);
                // SAFETY: the host gave this function and owner to be called once, from another thread.
                callback::call(|| unsafe { release(pointer(owner), state) });
            })
        });
        let loan = Loan { address, bytes, element: Element::Any, after: stream_at(raw_stream), release };
        // SAFETY: the raw stream is alive, as the header requires.
        out.id = unsafe { foreign::borrow(stream.id, loan) }?;
        Ok(())
    })
}
