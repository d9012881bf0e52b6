//! Serving a pool to other processes, and connecting to one.

use std::ffi::{CStr, CString, c_char, c_void};

use napi_derive::napi;

use crate::abi::*;
use crate::background::completions::Value;
use crate::background::{start, start_cancellable};
use crate::convert::failure::{Outcome, Result, check};
use crate::convert::values::{Id, c_string};

#[napi(object, object_to_js = false)]
pub struct NamedJob {
    pub name: String,
    pub id: Id,
}

#[napi(object, object_to_js = false)]
pub struct ListenOptions {
    pub path: Option<String>,
    pub jobs: Vec<NamedJob>,
    pub group: Option<String>,
    pub max_clients: u32,
    pub client_runs: u32,
    pub client_bytes: f64,
}

#[napi(object, object_from_js = false)]
pub struct ClientInfo {
    pub number: f64,
    pub pid: u32,
    pub uid: u32,
    pub connected_ms: f64,
    pub unfinished: f64,
    pub succeeded: f64,
    pub failed: f64,
    pub cancelled: f64,
    pub losses: f64,
    pub waited_ms: f64,
    pub longest_wait_ms: f64,
}

/// Gives `call` the jobs as the ABI takes them.
fn with_jobs(jobs: &[NamedJob], call: impl FnOnce(&[cuhold_named_job]) -> cuhold_status) -> Outcome<()> {
    let names = jobs.iter().map(|job| c_string(&job.name, "a job's name")).collect::<Outcome<Vec<_>>>()?;
    let named =
        |(name, job): (&CString, &NamedJob)| cuhold_named_job { name: name.as_ptr(), job: cuhold_job { id: job.id.0 } };
    check(call(&Vec::from_iter(names.iter().zip(jobs).map(named))))
}

fn pointer_to(text: &Option<CString>) -> *const c_char {
    text.as_deref().map_or(std::ptr::null(), CStr::as_ptr)
}

/// It may wait for the socket's folder, and for the list of groups.
#[napi(catch_unwind)]
pub fn pool_listen(queue: u32, call_id: u32, pool: Id, options: ListenOptions) -> Result<()> {
    let ListenOptions { path, jobs, group, max_clients, client_runs, client_bytes } = options;
    let path = path.map(|path| c_string(&path, "the socket's path")).transpose()?;
    let group = group.map(|group| c_string(&group, "a group's name")).transpose()?;
    start(queue, call_id, move || {
        let options = cuhold_listen_options {
            group: pointer_to(&group),
            max_clients,
            client_runs,
            client_bytes: client_bytes as u64,
            ..sized!(cuhold_listen_options)
        };
        // SAFETY: the list has its count, and each text is NULL or ends with a NUL. All outlive the call.
        let listen = |jobs: &[cuhold_named_job]| unsafe {
            cuhold_pool_listen(cuhold_pool { id: pool.0 }, pointer_to(&path), jobs.as_ptr(), jobs.len(), &options)
        };
        with_jobs(&jobs, listen).map(Value::Nothing)
    })
}

/// It does nothing if the pool has gone.
#[napi(catch_unwind)]
pub fn pool_stop_listening(pool: Id) {
    cuhold_pool_stop_listening(cuhold_pool { id: pool.0 });
}

#[napi(catch_unwind)]
pub fn pool_publish(pool: Id, jobs: Vec<NamedJob>) -> Result<()> {
    // SAFETY: the list has its count, and each name ends with a NUL.
    Ok(with_jobs(&jobs, |jobs| unsafe { cuhold_pool_publish(cuhold_pool { id: pool.0 }, jobs.as_ptr(), jobs.len()) })?)
}

#[napi(catch_unwind)]
pub fn pool_clients(pool: Id) -> Result<Vec<ClientInfo>> {
    unsafe extern "C" fn add(list: *mut c_void, client: *const cuhold_client_info) {
        // SAFETY: the context is the list below, and the client is valid during the call.
        let (list, client) = unsafe { (&mut *list.cast::<Vec<ClientInfo>>(), &*client) };
        list.push(ClientInfo {
            number: client.number as f64,
            pid: client.pid,
            uid: client.uid,
            connected_ms: client.connected_ms as f64,
            unfinished: client.unfinished as f64,
            succeeded: client.succeeded as f64,
            failed: client.failed as f64,
            cancelled: client.cancelled as f64,
            losses: client.losses as f64,
            waited_ms: client.waited_us as f64 / 1e3,
            longest_wait_ms: client.longest_wait_us as f64 / 1e3,
        });
    }
    let mut list = Vec::<ClientInfo>::new();
    // SAFETY: the list outlives the call, which runs `add` on this thread.
    check(unsafe { cuhold_pool_list_clients(cuhold_pool { id: pool.0 }, Some(add), (&raw mut list).cast()) })?;
    Ok(list)
}

fn start_connecting(
    queue: u32,
    call_id: u32,
    connect: impl FnOnce(&mut cuhold_remote) -> cuhold_status + Send + std::panic::UnwindSafe + 'static,
) -> Result<()> {
    start_cancellable(queue, call_id, move || {
        let mut remote = cuhold_remote { id: 0 };
        check(connect(&mut remote))?;
        Ok(Value::Handle(Id(remote.id)))
    })
}

#[napi(catch_unwind)]
pub fn connect_to_path(queue: u32, call_id: u32, instance: Id, path: String, timeout_ms: u32) -> Result<()> {
    let (instance, path) = (cuhold_instance { id: instance.0 }, c_string(&path, "the socket's path")?);
    // SAFETY: the path ends with a NUL, and the output is a reference.
    start_connecting(queue, call_id, move |out| unsafe { cuhold_connect(instance, path.as_ptr(), timeout_ms, out) })
}

#[napi(catch_unwind)]
pub fn connect_to_pool(queue: u32, call_id: u32, instance: Id, pool: Id, timeout_ms: u32) -> Result<()> {
    let (instance, pool) = (cuhold_instance { id: instance.0 }, cuhold_pool { id: pool.0 });
    // SAFETY: the output is a reference.
    start_connecting(queue, call_id, move |out| unsafe { cuhold_pool_connect(instance, pool, timeout_ms, out) })
}

#[napi(catch_unwind)]
pub fn remote_job(remote: Id, name: String) -> Result<Id> {
    let name = c_string(&name, "a job's name")?;
    let mut job = cuhold_job { id: 0 };
    // SAFETY: the name ends with a NUL, and the output is a local.
    check(unsafe { cuhold_remote_job(cuhold_remote { id: remote.0 }, name.as_ptr(), &mut job) })?;
    Ok(Id(job.id))
}

#[napi(catch_unwind)]
pub fn remote_job_names(remote: Id) -> Result<Vec<String>> {
    unsafe extern "C" fn add(list: *mut c_void, name: *const c_char) {
        // SAFETY: the context is the list below, and the name is valid during the call.
        unsafe { (*list.cast::<Vec<String>>()).push(CStr::from_ptr(name).to_string_lossy().into()) }
    }
    let mut list = Vec::<String>::new();
    // SAFETY: the list outlives the call, which runs `add` on this thread.
    check(unsafe { cuhold_remote_list_jobs(cuhold_remote { id: remote.0 }, Some(add), (&raw mut list).cast()) })?;
    Ok(list)
}
