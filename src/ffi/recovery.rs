//! A device's health, and getting it back.

use std::ffi::{c_char, c_void};
use std::mem::offset_of;
use std::ptr::with_exposed_provenance_mut as pointer;

use super::boundary::{Growable, boundary, host_result, output, text_field};
use super::callback;
use super::handles::cuhold_device;
use super::instance::{CUHOLD_MODE_IN_PROCESS, CUHOLD_MODE_ISOLATED};
use super::status::cuhold_status;
use crate::model::loss::{MAX_SUSPECTS, Suspect};
use crate::runtime::ops::health::{self, Condition, Health};
use crate::runtime::ops::{self, Restore, restart};

/// The device takes work.
pub const CUHOLD_STATE_HEALTHY: u32 = 1;
/// The device is lost, and can be restarted.
pub const CUHOLD_STATE_LOST: u32 = 2;
/// A restart, or its restore hook, is under way.
pub const CUHOLD_STATE_RESTARTING: u32 = 3;
/// The device is lost, and the latest restart gave up. If it restarts automatically, it will try again later.
pub const CUHOLD_STATE_FAILED: u32 = 4;

/// A stream that had unfinished work when its device was lost. The driver does not say which kernel was at fault.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_suspect {
    /// The id of its handle, which may be closed; or 0 for cuhold's own, which zeroes new buffers.
    pub stream: u64,
    /// For how long its first unfinished work had been with the GPU.
    pub running_ms: u64,
    /// Its first unfinished kernel, by its C++ name; empty if it had only other work. Ends with a NUL.
    pub kernel: [c_char; 256],
    /// The stream's label. Ends with a NUL.
    pub label: [c_char; 256],
}

/// How a device is.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_health {
    pub struct_size: usize,
    /// One of `CUHOLD_STATE_*`.
    pub state: u32,
    /// Where the GPU is driven from: CUHOLD_MODE_IN_PROCESS or CUHOLD_MODE_ISOLATED.
    pub mode: u32,
    /// The worker's process id, or 0 if there is none.
    pub worker_pid: u32,
    /// The standby's process id once it is ready and has the durable things, or else 0.
    pub standby_pid: u32,
    /// Restarts that have succeeded.
    pub restarts: u64,
    /// As in cuhold_memory_info.
    pub buffer_bytes: u64,
    pub pinned_bytes: u64,
    /// Streams with unfinished work, and their unfinished launches, copies and other commands. 0 on a lost device.
    pub busy_streams: u64,
    pub unfinished_commands: u64,
    /// The first cause of the latest loss, with the work suspected of it; empty before any loss. Ends with a NUL.
    pub cause: [c_char; 1024],
    /// The same suspects, longest running first.
    pub suspect_count: u64,
    pub suspects: [cuhold_suspect; 3],
    /// The part of `buffer_bytes` that is durable.
    pub durable_bytes: u64,
}

/// In earlier releases.
pub(super) const HEALTH_SIZES: &[usize] = &[offset_of!(cuhold_health, suspect_count)];

impl From<Health> for cuhold_health {
    fn from(health: Health) -> Self {
        let mut suspects =
            [cuhold_suspect { stream: 0, running_ms: 0, kernel: [0; 256], label: [0; 256] }; MAX_SUSPECTS];
        for (field, &Suspect { stream, running_ms, ref kernel, ref label }) in suspects.iter_mut().zip(&health.suspects)
        {
            *field = cuhold_suspect { stream, running_ms, kernel: text_field(kernel), label: text_field(label) };
        }
        Self {
            struct_size: 0,
            state: match health.condition {
                Condition::Healthy => CUHOLD_STATE_HEALTHY,
                Condition::Lost => CUHOLD_STATE_LOST,
                Condition::Restarting => CUHOLD_STATE_RESTARTING,
                Condition::Failed => CUHOLD_STATE_FAILED,
            },
            mode: if health.is_isolated { CUHOLD_MODE_ISOLATED } else { CUHOLD_MODE_IN_PROCESS },
            worker_pid: health.worker,
            standby_pid: health.standby,
            restarts: health.restarts,
            buffer_bytes: health.live.buffer_bytes,
            pinned_bytes: health.live.pinned_bytes,
            busy_streams: health.busy_streams,
            unfinished_commands: health.unfinished_commands,
            cause: text_field(&health.cause),
            suspect_count: health.suspects.len() as u64,
            suspects,
            durable_bytes: health.durable_bytes,
        }
    }
}

/// Reloads what a restart has lost. `device` is valid during the call. Returns 0, or a code of the host's choosing for
/// a failure, which is reported with any last error that the hook left.
pub type cuhold_restore = Option<unsafe extern "C" fn(context: *mut c_void, device: cuhold_device) -> i32>;

/// Frees a context that cuhold has finished with.
pub type cuhold_release = Option<unsafe extern "C" fn(context: *mut c_void)>;

/// Says how a device is, lost or not. Never waits, and never calls the driver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_device_health(device: cuhold_device, out: *mut cuhold_health) -> cuhold_status {
    boundary("cuhold_device_health", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { Growable::since(HEALTH_SIZES, out, "out") }?;
        let health = health::health(device.id)?;
        // SAFETY: an output is writable.
        unsafe { out.write(health.into()) };
        Ok(())
    })
}

/// A count that grows whenever a restart finds a launch or a copy into a pinned buffer that was unfinished, or whose
/// failure no wait had reported. A wait on the device does not cover those. Transfers, which fail by themselves, do not
/// count. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_device_dropped_writes(device: cuhold_device, out: *mut u64) -> cuhold_status {
    boundary("cuhold_device_dropped_writes", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        *out = health::dropped_writes(device.id)?;
        Ok(())
    })
}

/// Loses the device now, as a hang would, without waiting for its work. Never waits. On a lost device it does nothing.
///
/// A worker is killed. In-process, every instance's in-process device on that GPU is lost. Nothing can stop a kernel
/// there: unless the work ends within a second, the GPU's context is never released or used again.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_device_abort(device: cuhold_device) -> cuhold_status {
    boundary("cuhold_device_abort", || ops::abort(device.id))
}

/// Makes a lost device usable again. Only devices and durable things survive: other handles give STALE, and close
/// normally.
///
/// Concurrent calls share one restart, which goes on after a TIMEOUT. On a healthy device it does nothing. A restart
/// makes up to five tries, with growing pauses, and then gives DEVICE_LOST and the reason.
///
/// In auto mode a fault, a hang or an abort in the host process moves the device to a worker, as does a restart that
/// fails there. In in-process mode neither a fault nor a hang can be cured.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_device_restart(device: cuhold_device, timeout_ms: u32) -> cuhold_status {
    boundary("cuhold_device_restart", || restart::restart(device.id, timeout_ms))
}

/// From now until shutdown, restarts this instance's device on the GPU whenever it is lost. Never waits.
///
/// After eight quick losses, each restart first waits, for up to 10 s, unless cuhold_device_restart is called. Each
/// half second of health forgives one loss. A restart that gives up is begun again after a pause of 2 to 60 s.
///
/// `restore_or_null` replaces any earlier hook. It runs on a cuhold thread as the last step of each restart, and may
/// make calls that wait, apart from restart and shutdown. Until it has returned and its work has finished, only its own
/// thread can use the device: others get DEVICE_LOST, and cuhold_device_restart waits. If it fails, or the device is
/// lost again meanwhile, so has that try of the restart. It never starts at exit, in a forked child, or after a
/// shutdown has returned.
///
/// If this succeeds with a hook, `release_or_null` is called once: inside the call that replaces the hook or begins the
/// shutdown or, if the hook outlasts that call, when it has returned, on its thread and under its rules. It is never
/// called at exit or in a forked child.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_device_auto_restart(
    device: cuhold_device,
    restore_or_null: cuhold_restore,
    release_or_null: cuhold_release,
    context: *mut c_void,
) -> cuhold_status {
    let context = context.expose_provenance();
    let hook = || {
        let restore = restore_or_null?;
        // SAFETY: the host gave this function and context to be called from another thread until it is released.
        let run = move |id| host_result(|| unsafe { restore(pointer(context), cuhold_device { id }) });
        let release = move || {
            // SAFETY: and this one to be called once, after that.
            let _ = release_or_null.map(|release| callback::call(|| unsafe { release(pointer(context)) }));
        };
        Some(Restore::new(run, release))
    };
    boundary("cuhold_device_auto_restart", || restart::automate(device.id, hook))
}
