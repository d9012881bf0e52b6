//! Serving a pool to other processes.

use std::ffi::{CStr, c_char, c_void};

use super::boundary::{Growable, boundary, input_array, input_text, optional_path};
use super::callback;
use super::handles::{cuhold_job, cuhold_pool};
use super::status::cuhold_status;
use crate::model::error::{Result, error, fail};
use crate::pool::calls::serve::{self, Counts, MAX_JOBS, Options};

/// One of a pool's jobs, as its clients know it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_named_job {
    /// UTF-8, of 1 to 255 bytes.
    pub name: *const c_char,
    pub job: cuhold_job,
}

/// Who may connect to a pool, and what each may take. Zero is the default for each.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct cuhold_listen_options {
    pub struct_size: usize,
    /// The name or the number of a group whose users may connect too. NULL: only this process's user.
    pub group: *const c_char,
    /// At most 4,096. 0: 256.
    pub max_clients: u32,
    /// Unfinished runs that each client may have, at most 4,096. 0: 64.
    pub client_runs: u32,
    /// Bytes that those runs may have in all their buffers, at most 64 GiB. 0: 64 MiB.
    pub client_bytes: u64,
}

/// A client of a pool's. The library fills it, and may add fields at its end.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_client_info {
    pub struct_size: usize,
    /// It counts the pool's connections from 1.
    pub number: u64,
    /// The process that connected, or 0 if that is in another namespace; and its user.
    pub pid: u32,
    pub uid: u32,
    pub connected_ms: u64,
    /// Its runs.
    pub unfinished: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// How often one of them has lost a member while it ran alone.
    pub losses: u64,
    /// From each finished run's arrival to its answer: the sum, and the longest.
    pub waited_us: u64,
    pub longest_wait_us: u64,
}

/// `client` is valid only during the call.
pub type cuhold_client_function = Option<unsafe extern "C" fn(context: *mut c_void, client: *const cuhold_client_info)>;

/// # Safety
/// `jobs` is NULL, or holds `count` jobs whose names are NULL or end with a NUL, and last for `'a`.
unsafe fn read_jobs<'a>(jobs: *const cuhold_named_job, count: usize) -> Result<Vec<(&'a str, u64)>> {
    // SAFETY: the caller's contract.
    unsafe {
        let read = |named: &cuhold_named_job| {
            let name = input_text(named.name, "name")?.to_str();
            Ok((name.map_err(|_| error!(InvalidArgument, "a job's name is not UTF-8"))?, named.job.id))
        };
        input_array(jobs, count, MAX_JOBS, "jobs")?.iter().map(read).collect()
    }
}

/// Publishes up to 256 of the pool's jobs, and lets other processes run them: by cuhold_connect, at a Unix socket that
/// it makes at `path`; and children that are forked from now on by cuhold_pool_connect, for which `path` may be NULL.
///
/// It replaces a socket at which nothing listens, and refuses any other file. Closing the pool's handle, or a shutdown,
/// removes the socket and disconnects the clients. A published job stays so if its own handle is closed.
///
/// It waits for the members to make the streams and the memory that small runs need. Without a hang_timeout_ms, a
/// client's run that is on the GPU for 10 seconds is taken to have hung.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pool_listen(
    pool: cuhold_pool,
    path_or_null: *const c_char,
    jobs: *const cuhold_named_job,
    count: usize,
    options_or_null: *const cuhold_listen_options,
) -> cuhold_status {
    boundary("cuhold_pool_listen", || {
        // SAFETY: each pointer is NULL or valid, and each text ends with a NUL, as the header requires.
        let (path, jobs, group, options) = unsafe {
            let given = !options_or_null.is_null();
            let options = if given { Growable::new(options_or_null, "options")?.read()? } else { <_>::default() };
            let group = (!options.group.is_null()).then(|| CStr::from_ptr(options.group));
            (optional_path(path_or_null), read_jobs(jobs, count)?, group, options)
        };
        let cuhold_listen_options { max_clients, client_runs, client_bytes, .. } = options;
        serve::listen(pool.id, path.as_deref(), &jobs, &Options { group, max_clients, client_runs, client_bytes })
    })
}

/// Removes the socket and disconnects the clients, as closing the pool would. The pool stays usable, and may listen
/// again. It does nothing to one that does not listen. Never waits.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_pool_stop_listening(pool: cuhold_pool) -> cuhold_status {
    boundary("cuhold_pool_stop_listening", || serve::stop_listening(pool.id))
}

/// Replaces all the jobs that a listening pool has published. Never waits.
///
/// A client's job follows its name, so its later runs go to the new job. They give STALE if that takes other types of
/// inputs or outputs, and INVALID_ARGUMENT if the name has gone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pool_publish(
    pool: cuhold_pool,
    jobs: *const cuhold_named_job,
    count: usize,
) -> cuhold_status {
    // SAFETY: NULL or valid, as the header requires.
    boundary("cuhold_pool_publish", || serve::publish(pool.id, &unsafe { read_jobs(jobs, count) }?))
}

/// Calls `function` for each of the pool's clients, oldest first, on the caller's thread. The list is made first, so
/// the function may make any call. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pool_list_clients(
    pool: cuhold_pool,
    function: cuhold_client_function,
    context: *mut c_void,
) -> cuhold_status {
    boundary("cuhold_pool_list_clients", || {
        let Some(function) = function else { fail!(InvalidArgument, "`function` is NULL") };
        let describe = |client: std::sync::Arc<serve::Client>| {
            let Counts { unfinished, succeeded, failed, cancelled, losses, waited, longest_wait } =
                *client.counts.lock();
            cuhold_client_info {
                struct_size: size_of::<cuhold_client_info>(),
                number: client.number,
                pid: client.peer.process,
                uid: client.peer.user,
                connected_ms: client.since.elapsed().as_millis() as u64,
                unfinished,
                succeeded,
                failed,
                cancelled,
                losses,
                waited_us: waited.as_micros() as u64,
                longest_wait_us: longest_wait.as_micros() as u64,
            }
        };
        for info in Vec::from_iter(serve::clients(pool.id)?.into_iter().map(describe)) {
            // SAFETY: the host's function, with what it expects.
            if callback::call(|| unsafe { function(context, &info) }).is_none() {
                break;
            }
        }
        Ok(())
    })
}
