//! Seeing what happens: the log, and the list of open handles.

use std::ffi::{c_char, c_void};

use super::boundary::{boundary, c_text, input_text};
use super::callback;
use super::handles::cuhold_instance;
use super::status::cuhold_status;
use crate::model::error::fail;
use crate::runtime::ops::inventory::{self, Item};
use crate::runtime::ops::listener::{self, Function, Level};

/// A device was lost, or could not be restarted.
pub const CUHOLD_LOG_ERROR: u32 = 1;
/// Something failed, and cuhold goes on.
pub const CUHOLD_LOG_WARN: u32 = 2;
/// Opens, workers, restarts, compiles and shutdowns.
pub const CUHOLD_LOG_INFO: u32 = 3;
/// Each request to the driver, and each handle left open at a shutdown.
pub const CUHOLD_LOG_DEBUG: u32 = 4;
/// Each command of each stream.
pub const CUHOLD_LOG_TRACE: u32 = 5;

/// `message` is UTF-8 for people, with no final newline, and is valid only during the call.
pub type cuhold_listener = Option<unsafe extern "C" fn(context: *mut c_void, level: u32, message: *const c_char)>;

/// An open handle. The library fills it, and may add fields at its end.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuhold_handle_info {
    pub struct_size: usize,
    pub id: u64,
    /// Its type's name without `cuhold_`, such as "buffer" or "pinned".
    pub kind: *const c_char,
    /// Without a label, a kernel has its name and any other handle "".
    pub label: *const c_char,
    /// The size of a buffer, a pinned buffer or an image. 0 for other kinds, and for a stale buffer.
    pub bytes: u64,
    /// Its GPU, or -1 if it belongs to none.
    pub ordinal: i32,
    /// 1 if it was made before its device was restarted, else 0.
    pub is_stale: u32,
    /// 1 if it outlives a restart, else 0.
    pub is_durable: u64,
}

/// `handle` and its texts are valid only during the call.
pub type cuhold_handle_function = Option<unsafe extern "C" fn(context: *mut c_void, handle: *const cuhold_handle_info)>;

/// Gives `listener` this process's log, of all its instances, from CUHOLD_LOG_ERROR up to `level`. It replaces the
/// instance's earlier listener; NULL only removes that. What the variable CUHOLD_LOG prints is not affected.
///
/// The listener is called on a thread of cuhold's, one message at a time, a little after the event. It may make the
/// calls that a watch's callback may. When it is 1,024 messages behind, more are dropped, and a warning counts them. It
/// is not called at exit, after its instance's shutdown, or in a forked child.
///
/// May wait. OK: the earlier listener has had its last message, and has returned. TIMEOUT: it may be running, but will
/// not be called again, and the new one is in place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_log_listen(
    instance: cuhold_instance,
    level: u32,
    listener_or_null: cuhold_listener,
    context: *mut c_void,
) -> cuhold_status {
    boundary("cuhold_log_listen", || {
        let Some(host) = listener_or_null else { return listener::listen(instance.id, None) };
        let levels = [Level::Error, Level::Warn, Level::Info, Level::Debug, Level::Trace];
        let Some(level) = levels.into_iter().find(|&known| known as u32 == level) else {
            fail!(InvalidArgument, "level {level} is not one of CUHOLD_LOG_*");
        };
        let context = context.expose_provenance();
        let function: Function = Box::new(move |level, text| {
            let text = c_text(text);
            // SAFETY: the host keeps its function and context valid, for any thread, until the listener has ended.
            callback::call(|| unsafe { host(context as *mut c_void, level as u32, text.as_ptr()) });
        });
        listener::listen(instance.id, Some((level, function)))
    })
}

/// Labels any handle but an instance, for cuhold_handle_list, the log and a stream's track in a timeline. The label is
/// UTF-8 of at most 255 bytes, and is copied; "" removes it. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_handle_label(id: u64, label: *const c_char) -> cuhold_status {
    boundary("cuhold_handle_label", || {
        // SAFETY: NULL or valid, as the header requires.
        let Ok(label) = unsafe { input_text(label, "label") }?.to_str() else {
            fail!(InvalidArgument, "`label` is not UTF-8");
        };
        inventory::label(id, label)
    })
}

/// Calls `function` for each of the instance's open handles, oldest first, on the caller's thread. The list is made
/// first, so the function may make any call, and may close the handle. Works on lost devices too. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_handle_list(
    instance: cuhold_instance,
    function: cuhold_handle_function,
    context: *mut c_void,
) -> cuhold_status {
    boundary("cuhold_handle_list", || {
        let Some(function) = function else { fail!(InvalidArgument, "`function` is NULL") };
        for Item { id, kind, ordinal, bytes, is_stale, is_durable, label } in inventory::list(instance.id)? {
            let kind = c_text(kind.name());
            let label = c_text(&label);
            let info = cuhold_handle_info {
                struct_size: size_of::<cuhold_handle_info>(),
                id,
                kind: kind.as_ptr(),
                label: label.as_ptr(),
                bytes,
                ordinal: ordinal.map_or(-1, |ordinal| ordinal as i32),
                is_stale: is_stale.into(),
                is_durable: is_durable.into(),
            };
            // SAFETY: the host's function, with what it expects.
            if callback::call(|| unsafe { function(context, &info) }).is_none() {
                break;
            }
        }
        Ok(())
    })
}
