//! The last error.

use std::ffi::c_char;

use super::boundary;

/// Why this thread's latest failing call failed, in UTF-8: the function's name, a colon, and the reason.
/// Never NULL. Valid until this thread's next failing call.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_last_error() -> *const c_char {
    boundary::last_error()
}

/// Makes a copy of `message` this thread's last error; NULL clears it. A stream function or a restore hook calls this
/// before it returns a failure, to say why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_set_last_error(message: *const c_char) {
    // SAFETY: NULL or valid, as the header requires. It is copied first, since it may be part of the last error.
    let text = unsafe { boundary::input_text(message, "") }.map(|text| text.to_string_lossy().into_owned());
    boundary::set_last_error(&text.unwrap_or_default());
}
