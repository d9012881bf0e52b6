//! Exports the calls that are made for every launch, copy and run, without `#[napi]`. Its wrapper tracks borrowed class
//! instances, of which there are none here, and that would add about a fifth to the cost of a launch.
//!
//! These functions have `#[napi]` only under the feature `types`, so that their TypeScript types are generated too.

use std::panic::{UnwindSafe, catch_unwind};
use std::ptr::null_mut;

use napi::bindgen_prelude::{FromNapiValue, JsObjectValue, Object, ToNapiValue, panic_to_error};
use napi::{Env, JsError, check_status, sys};
use napi_derive::napi;

use super::{buffer, graph, handles, job, launch, library, pinned, stream};
use crate::convert::failure::Result;

/// The Node-API callback that converts the arguments and calls the function.
macro_rules! callback {
    ($module:ident::$function:ident($($argument:ident),*)) => {{
        unsafe extern "C" fn callback(env: sys::napi_env, call: sys::napi_callback_info) -> sys::napi_value {
            // SAFETY: Node.js gives a live `env` and `call`, whose arguments are values of that `env`.
            unsafe {
                run_callback(env, call, |[$($argument),*]| {
                    $module::$function($(FromNapiValue::from_napi_value(env, $argument).map_err(internal)?),*)
                })
            }
        }
        callback
    }};
}

#[napi(module_exports)]
pub fn export(mut exports: Object, env: Env) -> napi::Result<()> {
    let mut add = |name, callback| exports.set_named_property(name, env.create_function::<(), ()>(name, callback)?);
    add("launch", callback!(launch::launch(packed)))?;
    add("launchFunction", callback!(library::launch_function(packed)))?;
    add("launchGraph", callback!(graph::launch_graph(packed)))?;
    add("pollStream", callback!(stream::poll_stream(stream)))?;
    add("streamPosition", callback!(stream::stream_position(stream)))?;
    add("follow", callback!(stream::follow(stream, other, position)))?;
    add("allocAtOnce", callback!(buffer::alloc_at_once(device, bytes, zeroed)))?;
    add("beginTransfer", callback!(buffer::begin_transfer(stream, buffer, offset, bytes, upload)))?;
    add("stepTransfer", callback!(buffer::step_transfer(transfer, array, bytes, slice_us)))?;
    add(
        "beginPinnedTransfer",
        callback!(pinned::begin_pinned_transfer(stream, buffer, offset, bytes, upload, pinned, pinned_offset)),
    )?;
    add("stepPinnedTransfer", callback!(pinned::step_pinned_transfer(transfer)))?;
    add("isStale", callback!(handles::is_stale(handle)))?;
    add("close", callback!(handles::close(handle)))?;
    add("submitRun", callback!(job::submit_run(packed, inputs)))?;
    add("beginRun", callback!(job::begin_run(packed, inputs, places)))?;
    add("writeInput", callback!(job::write_input(ticket, index, from, total, offset, bytes)))?;
    add("pollRun", callback!(job::poll_run(ticket)))?;
    add("readOutput", callback!(job::read_output(ticket, index, to, bytes, is_last)))
}

/// Gives JavaScript the function's value, or throws its error or panic.
///
/// # Safety
/// `env` and `call` are those of the running callback.
#[inline(always)]
unsafe fn run_callback<const N: usize, T: ToNapiValue>(
    env: sys::napi_env,
    call: sys::napi_callback_info,
    function: impl FnOnce([sys::napi_value; N]) -> Result<T> + UnwindSafe,
) -> sys::napi_value {
    // SAFETY: the caller's contract. There is room for `count` arguments, and unwanted outputs may be NULL.
    unsafe {
        let throw = |error| {
            JsError::from(error).throw_into(env);
            null_mut()
        };
        let attempt = || {
            let (mut count, mut arguments) = (N, [null_mut(); N]);
            check_status!(sys::napi_get_cb_info(env, call, &mut count, arguments.as_mut_ptr(), null_mut(), null_mut()))
                .map_err(internal)?;
            T::to_napi_value(env, function(arguments)?).map_err(internal)
        };
        catch_unwind(|| attempt().unwrap_or_else(throw)).unwrap_or_else(|panic| throw(internal(panic_to_error(panic))))
    }
}

#[cold]
fn internal(error: napi::Error) -> napi::Error<String> {
    napi::Error::new("CUHOLD_ERR_INTERNAL".into(), &error.reason)
}
