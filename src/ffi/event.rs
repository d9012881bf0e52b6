//! Events: order across streams, and timing.

use super::boundary::{boundary, output};
use super::handles::{cuhold_device, cuhold_event, cuhold_stream};
use super::status::cuhold_status;
use crate::runtime::ops::event;

/// Makes an event. Never waits. Until it is recorded, it counts as reached.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_event_create(device: cuhold_device, out: *mut cuhold_event) -> cuhold_status {
    boundary("cuhold_event_create", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = event::create(device.id)?;
        Ok(())
    })
}

/// Places the event after the work so far in the stream. Recording again moves it, without affecting earlier waits.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_event_record(event: cuhold_event, stream: cuhold_stream) -> cuhold_status {
    boundary("cuhold_event_record", || event::record(event.id, stream.id))
}

/// Makes later work in the stream start only after the event is reached. The caller does not wait for the event.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_stream_wait_event(stream: cuhold_stream, event: cuhold_event) -> cuhold_status {
    boundary("cuhold_stream_wait_event", || event::precede(event.id, stream.id))
}

/// Waits until the event is reached. It reports failed commands as cuhold_stream_wait does. Those since the stream's
/// previous event it reports every time, unless a wait had reported them before it was recorded.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_event_wait(event: cuhold_event, timeout_ms: u32) -> cuhold_status {
    boundary("cuhold_event_wait", || event::wait(event.id, timeout_ms))
}

/// Waits until both events are reached, and gives the milliseconds from `start` to `end` by the GPU's clock. Both must
/// have been recorded. The time is asked of the driver, so a timeout of 0 is too short.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_event_elapsed(
    start: cuhold_event,
    end: cuhold_event,
    timeout_ms: u32,
    out: *mut f64,
) -> cuhold_status {
    boundary("cuhold_event_elapsed", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        *out = event::elapsed(start.id, end.id, timeout_ms)?;
        Ok(())
    })
}
