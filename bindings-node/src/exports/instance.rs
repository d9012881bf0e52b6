//! Instances, and their shutdown when the environment that made them ends.
//!
//! Node.js runs cleanup hooks when the main thread runs out of work and whenever a Worker ends. It skips the main
//! thread's after `process.exit()` or an uncaught exception, and then the GPU is left to the operating system.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use napi::Env;
use napi_derive::napi;

use super::exit_deadline;
use crate::abi::*;
use crate::background::completions::{Completion, Value};
use crate::background::start_with_completion;
use crate::background::threads;
use crate::convert::failure::{Failure, Result, at_once, check};
use crate::convert::records::Report;
use crate::convert::values::Id;

/// The instances that are not yet shut down, each with the JavaScript thread that made it.
fn instances() -> MutexGuard<'static, BTreeMap<u64, ThreadId>> {
    static INSTANCES: Mutex<BTreeMap<u64, ThreadId>> = Mutex::new(BTreeMap::new());
    INSTANCES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn forget(instance: Id) {
    instances().remove(&instance.0);
}

#[napi(object, object_to_js = false)]
pub struct InitOptions {
    pub mode: Option<String>,
    pub hang_timeout_ms: u32,
    pub memory_limit: f64,
    pub call_timeout_ms: u32,
    pub standby: bool,
    pub program: Option<String>,
    pub stack_bytes: u32,
    pub pending_launches: u32,
    pub heap_bytes: f64,
    pub printf_bytes: f64,
}

#[napi(catch_unwind)]
pub fn init(options: InitOptions) -> Result<Id> {
    check(cuhold_version_check(CUHOLD_VERSION))?;
    let InitOptions { mode, hang_timeout_ms, memory_limit, call_timeout_ms, standby, program, .. } = options;
    let mode = match mode.as_deref() {
        None => CUHOLD_MODE_DEFAULT,
        Some("auto") => CUHOLD_MODE_AUTO,
        Some("in-process") => CUHOLD_MODE_IN_PROCESS,
        Some("isolated") => CUHOLD_MODE_ISOLATED,
        Some(other) => {
            let message = format!("mode must be 'auto', 'in-process' or 'isolated', not {other:?}");
            return Err(Failure::new(CUHOLD_ERR_INVALID_ARGUMENT, message).into());
        }
    };
    let program = program.map(CString::new).transpose();
    let program = program.map_err(|_| Failure::new(CUHOLD_ERR_INVALID_ARGUMENT, "program cannot contain a NUL"))?;
    let options = cuhold_options {
        mode,
        hang_timeout_ms,
        memory_limit: memory_limit as u64,
        call_timeout_ms,
        flags: if standby { CUHOLD_STANDBY } else { 0 },
        program: program.as_deref().map_or(std::ptr::null(), CStr::as_ptr),
        stack_bytes: options.stack_bytes,
        pending_launches: options.pending_launches,
        heap_bytes: options.heap_bytes as u64,
        printf_bytes: options.printf_bytes as u64,
        ..sized!(cuhold_options)
    };
    let mut instance = cuhold_instance { id: 0 };
    // SAFETY: both are locals, and so is the program's path, which ends with a NUL.
    check(unsafe { cuhold_init(&options, &mut instance) })?;
    instances().insert(instance.id, thread::current().id());
    exit_deadline::renew_allowance();
    Ok(Id(instance.id))
}

/// Has the instance copy the environment variables. Call it on the JavaScript thread, the only one that changes them.
pub fn read_environment(instance: Id) -> Result<()> {
    Ok(check(cuhold_instance_read_environment(cuhold_instance { id: instance.0 }))?)
}

#[napi(catch_unwind)]
pub fn shutdown(queue: u32, call_id: u32, instance: Id, timeout_ms: u32) -> Result<()> {
    start_with_completion(queue, call_id, move || {
        let mut report = sized!(cuhold_report);
        // SAFETY: the output is a local.
        let status = unsafe { cuhold_shutdown_report(cuhold_instance { id: instance.0 }, timeout_ms, &mut report) };
        let failure = check(status).err();
        if failure.is_none() {
            forget(instance);
        }
        threads::end_when_idle();
        Some(Completion { call_id, value: Some(Value::Report(report.into())), failure, log: None })
    })
}

/// Blocks the JavaScript thread. A timeout is no failure: the report says what remains.
#[napi(catch_unwind)]
pub fn shutdown_sync(instance: Id, timeout_ms: u32) -> Result<Report> {
    let mut report = sized!(cuhold_report);
    // SAFETY: the output is a local.
    at_once(unsafe { cuhold_shutdown_report(cuhold_instance { id: instance.0 }, timeout_ms, &mut report) })?;
    // Even after a timeout, so that the end of the environment does not wait for it a second time.
    forget(instance);
    threads::end_when_idle();
    Ok(report.into())
}

/// Has this thread's instances shut down when its environment ends.
#[napi(catch_unwind)]
pub fn shut_down_at_end(env: Env) -> napi::Result<()> {
    // A panic must not unwind into Node.js, and there is nobody left to tell.
    env.add_env_cleanup_hook((), |()| _ = std::panic::catch_unwind(|| exit_deadline::with_deadline(shut_down_all_by)))
        .map(drop)
}

fn of_this_thread() -> Vec<u64> {
    let this = thread::current().id();
    instances().iter().filter(|(_, maker)| **maker == this).map(|(id, _)| *id).collect()
}

fn shut_down_by(id: u64, deadline: Instant) {
    let left = deadline.saturating_duration_since(Instant::now());
    cuhold_shutdown(cuhold_instance { id }, left.as_millis() as u32);
    forget(Id(id));
}

fn shut_down_all_by(deadline: Instant) {
    of_this_thread().into_iter().for_each(|id| shut_down_by(id, deadline));
    threads::end_when_idle();
}

/// Shuts this thread's instances down together, since one may wait for a tensor that another has. It waits only while
/// `is_needed`, and leaves the rest to the end of the environment.
pub fn shut_down_all_while(is_needed: impl Fn() -> bool, deadline: Instant) {
    const POLL: Duration = Duration::from_millis(1);
    let (running, all) = mpsc::channel::<()>();
    for id in of_this_thread() {
        let running = running.clone();
        let _ = threads::submit(Box::new(move || {
            shut_down_by(id, deadline);
            drop(running);
        }));
    }
    drop(running);
    threads::end_when_idle();
    while is_needed() && Instant::now() < deadline && all.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {}
    // This is for those that got no thread.
    if is_needed() {
        shut_down_all_by(deadline);
    }
}
