//! Running the jobs of a pool that another process serves.

use std::ffi::{c_char, c_void};

use super::boundary::{boundary, c_text, input_text, output};
use super::callback;
use super::handles::{cuhold_instance, cuhold_job, cuhold_pool, cuhold_remote};
use super::status::cuhold_status;
use crate::model::error::fail;
use crate::os::file;
use crate::pool::calls::remote;

/// `name` is valid only during the call.
pub type cuhold_name_function = Option<unsafe extern "C" fn(context: *mut c_void, name: *const c_char)>;

/// Connects to the pool that listens at `path`. It gives DISCONNECTED if none does. The client never loads the driver,
/// and has no thread until it makes a watch. A child that it forks gets FORKED from its handles, and connects afresh.
///
/// The connection lasts until it, its jobs and their tickets are closed. If the owner goes first, every unfinished run
/// and later call gives DISCONNECTED, and a watch for CUHOLD_WHEN_LOST fires. Results that had come stay readable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_connect(
    instance: cuhold_instance,
    path: *const c_char,
    timeout_ms: u32,
    out: *mut cuhold_remote,
) -> cuhold_status {
    boundary("cuhold_connect", || {
        // SAFETY: each is NULL or valid, and `path` ends with a NUL, as the header requires.
        let (out, path) = unsafe { (output(out, "out")?, input_text(path, "path")?) };
        out.id = remote::connect(instance.id, file::name_from(path.to_bytes()).as_ref(), timeout_ms)?;
        Ok(())
    })
}

/// The same with no path, in the pool's own process or in any that was forked from it, however indirectly, while it was
/// listening. Such a process may have changed its user, but must not have closed the descriptors that it inherited.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pool_connect(
    instance: cuhold_instance,
    pool: cuhold_pool,
    timeout_ms: u32,
    out: *mut cuhold_remote,
) -> cuhold_status {
    boundary("cuhold_pool_connect", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = remote::connect_to_own(instance.id, pool.id, timeout_ms)?;
        Ok(())
    })
}

/// Gives the job that the owner has published under this name, for cuhold_job_submit. Never waits.
///
/// It is the owner that checks a run, so a mistake in its counts, grids or scalars comes from its ticket. A submit
/// waits while the client's share of the pool is full; a watch for CUHOLD_WHEN_ROOM on `remote` says when to try again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_remote_job(
    remote: cuhold_remote,
    name: *const c_char,
    out: *mut cuhold_job,
) -> cuhold_status {
    boundary("cuhold_remote_job", || {
        // SAFETY: each is NULL or valid, and `name` ends with a NUL, as the header requires.
        let (out, name) = unsafe { (output(out, "out")?, input_text(name, "name")?) };
        out.id = remote::job(remote.id, &name.to_string_lossy())?;
        Ok(())
    })
}

/// Calls `function` with the name of each job that is published now, in order, on the caller's thread. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_remote_list_jobs(
    remote: cuhold_remote,
    function: cuhold_name_function,
    context: *mut c_void,
) -> cuhold_status {
    boundary("cuhold_remote_list_jobs", || {
        let Some(function) = function else { fail!(InvalidArgument, "`function` is NULL") };
        for name in remote::job_names(remote.id)? {
            let name = c_text(&name);
            // SAFETY: the host's function, with what it expects.
            if callback::call(|| unsafe { function(context, name.as_ptr()) }).is_none() {
                break;
            }
        }
        Ok(())
    })
}
