//! Statuses.

use std::ffi::c_char;

/// `CUHOLD_OK` or one of `CUHOLD_ERR_*`. Later releases may add more.
pub type cuhold_status = i32;

/// Success.
pub const CUHOLD_OK: cuhold_status = 0;
/// NULL, out of range, the wrong kind of handle, or the wrong kernel arguments.
pub const CUHOLD_ERR_INVALID_ARGUMENT: cuhold_status = 1;
/// The handle was closed, or its instance was shut down.
pub const CUHOLD_ERR_CLOSED: cuhold_status = 2;
/// No usable CUDA driver was found. The message lists what was tried.
pub const CUHOLD_ERR_NO_DRIVER: cuhold_status = 3;
/// There is no GPU with that ordinal.
pub const CUHOLD_ERR_NO_DEVICE: cuhold_status = 4;
/// Memory, or another resource with a limit, ran out.
pub const CUHOLD_ERR_OUT_OF_MEMORY: cuhold_status = 5;
/// A source did not compile, or a module image was refused.
pub const CUHOLD_ERR_COMPILE: cuhold_status = 6;
/// The deadline passed. Nothing is lost by that alone.
pub const CUHOLD_ERR_TIMEOUT: cuhold_status = 7;
/// The device can do no more work. The message gives the first cause.
pub const CUHOLD_ERR_DEVICE_LOST: cuhold_status = 8;
/// The handle, or CUDA itself, belongs to the process that this one was forked from.
pub const CUHOLD_ERR_FORKED: cuhold_status = 9;
/// The process is exiting.
pub const CUHOLD_ERR_EXITING: cuhold_status = 10;
/// This library, driver or device cannot do that.
pub const CUHOLD_ERR_UNSUPPORTED: cuhold_status = 11;
/// Any other driver error. Its name and number are in the message.
pub const CUHOLD_ERR_DRIVER: cuhold_status = 12;
/// A fault in cuhold or in its installation.
pub const CUHOLD_ERR_INTERNAL: cuhold_status = 13;
/// A call that may wait was made inside a cuhold callback.
pub const CUHOLD_ERR_WOULD_DEADLOCK: cuhold_status = 14;
/// The handle was made before its device was restarted.
pub const CUHOLD_ERR_STALE: cuhold_status = 15;
/// A job's run was cancelled, or a buffer is spoilt by a copy that was not finished.
pub const CUHOLD_ERR_CANCELLED: cuhold_status = 16;
/// A library's function threw, or failed in another way. The device is still usable.
pub const CUHOLD_ERR_FUNCTION: cuhold_status = 17;
/// The owner of a served pool is not there, or has gone. Connect again.
pub const CUHOLD_ERR_DISCONNECTED: cuhold_status = 18;

/// The status's name, such as "CUHOLD_ERR_TIMEOUT", or "CUHOLD_ERR_UNKNOWN". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_status_name(status: cuhold_status) -> *const c_char {
    let name = match status {
        CUHOLD_OK => c"CUHOLD_OK",
        CUHOLD_ERR_INVALID_ARGUMENT => c"CUHOLD_ERR_INVALID_ARGUMENT",
        CUHOLD_ERR_CLOSED => c"CUHOLD_ERR_CLOSED",
        CUHOLD_ERR_NO_DRIVER => c"CUHOLD_ERR_NO_DRIVER",
        CUHOLD_ERR_NO_DEVICE => c"CUHOLD_ERR_NO_DEVICE",
        CUHOLD_ERR_OUT_OF_MEMORY => c"CUHOLD_ERR_OUT_OF_MEMORY",
        CUHOLD_ERR_COMPILE => c"CUHOLD_ERR_COMPILE",
        CUHOLD_ERR_TIMEOUT => c"CUHOLD_ERR_TIMEOUT",
        CUHOLD_ERR_DEVICE_LOST => c"CUHOLD_ERR_DEVICE_LOST",
        CUHOLD_ERR_FORKED => c"CUHOLD_ERR_FORKED",
        CUHOLD_ERR_EXITING => c"CUHOLD_ERR_EXITING",
        CUHOLD_ERR_UNSUPPORTED => c"CUHOLD_ERR_UNSUPPORTED",
        CUHOLD_ERR_DRIVER => c"CUHOLD_ERR_DRIVER",
        CUHOLD_ERR_INTERNAL => c"CUHOLD_ERR_INTERNAL",
        CUHOLD_ERR_WOULD_DEADLOCK => c"CUHOLD_ERR_WOULD_DEADLOCK",
        CUHOLD_ERR_STALE => c"CUHOLD_ERR_STALE",
        CUHOLD_ERR_CANCELLED => c"CUHOLD_ERR_CANCELLED",
        CUHOLD_ERR_FUNCTION => c"CUHOLD_ERR_FUNCTION",
        CUHOLD_ERR_DISCONNECTED => c"CUHOLD_ERR_DISCONNECTED",
        _ => c"CUHOLD_ERR_UNKNOWN",
    };
    name.as_ptr()
}
