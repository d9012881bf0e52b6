//! Carries results from any thread to the JavaScript thread that asked for them.
//!
//! Each environment (the main thread, or a Worker) has a completion queue. A queue and a call are known only by their
//! numbers, so a result that comes after its environment has ended is dropped, and a callback that never runs leaks
//! nothing.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use napi::bindgen_prelude::{Either, Function, ToNapiValue};
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, Status, check_status, sys};
use napi_derive::napi;

use crate::convert::failure::{Failure, Outcome};
use crate::convert::records::{MemoryUse, Occupancy, Properties, Report};
use crate::convert::values::Id;

/// What a call gives.
pub enum Value {
    Nothing(()),
    Handle(Id),
    Number(f64),
    Devices(Vec<Properties>),
    MemoryUse(MemoryUse),
    Occupancy(Occupancy),
    Report(Report),
}

impl ToNapiValue for Value {
    unsafe fn to_napi_value(env: sys::napi_env, value: Self) -> napi::Result<sys::napi_value> {
        // SAFETY: the caller gives a live `env`.
        unsafe {
            match value {
                Self::Nothing(value) => ToNapiValue::to_napi_value(env, value),
                Self::Handle(value) => ToNapiValue::to_napi_value(env, value),
                Self::Number(value) => ToNapiValue::to_napi_value(env, value),
                Self::Devices(value) => ToNapiValue::to_napi_value(env, value),
                Self::MemoryUse(value) => ToNapiValue::to_napi_value(env, value),
                Self::Occupancy(value) => ToNapiValue::to_napi_value(env, value),
                Self::Report(value) => ToNapiValue::to_napi_value(env, value),
            }
        }
    }
}

/// The result of a call or a watch. A shutdown that times out has both a value and a failure.
#[napi(object, object_from_js = false)]
pub struct Completion {
    pub call_id: u32,
    #[napi(ts_type = "any")]
    pub value: Option<Value>,
    pub failure: Option<Failure>,
    /// The compiler's log.
    pub log: Option<String>,
}

impl Completion {
    pub fn new(call_id: u32, outcome: Outcome<Value>) -> Self {
        match outcome {
            Ok(value) => Self { call_id, value: Some(value), failure: None, log: None },
            Err(failure) => Self { call_id, value: None, failure: Some(failure), log: None },
        }
    }
}

struct Queue {
    completions: Vec<Completion>,
    wake: ThreadsafeFunction<(), (), (), Status, false, true>,
}

fn queues() -> MutexGuard<'static, BTreeMap<u32, Queue>> {
    static QUEUES: Mutex<BTreeMap<u32, Queue>> = Mutex::new(BTreeMap::new());
    QUEUES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn post(queue: u32, completion: Completion) {
    if let Some(queue) = queues().get_mut(&queue) {
        queue.completions.push(completion);
        // Those that come before JavaScript has emptied the queue share the first one's wake-up.
        if queue.completions.len() == 1 {
            queue.wake.call((), ThreadsafeFunctionCallMode::NonBlocking);
        }
    }
}

/// Makes a queue that lasts as long as the environment. `wake` is called when it has completions.
#[napi(catch_unwind)]
pub fn create_completion_queue(env: Env, wake: Function<(), ()>) -> napi::Result<u32> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let queue = NEXT.fetch_add(1, Ordering::Relaxed);
    let wake = wake.build_threadsafe_function().weak::<true>().build()?;
    // Hooks run newest first, so this one runs before Node.js destroys `wake`.
    env.add_env_cleanup_hook(queue, |queue| drop(queues().remove(&queue)))?;
    queues().insert(queue, Queue { completions: Vec::new(), wake });
    Ok(queue)
}

/// Empties the queue. A success with no value is given as its call's id, which costs less than an object.
#[napi(catch_unwind)]
pub fn take_completions(queue: u32) -> Vec<Either<u32, Completion>> {
    let completions = queues().get_mut(&queue).map(|queue| mem::take(&mut queue.completions)).unwrap_or_default();
    let shorten = |completion| match completion {
        Completion { call_id, value: Some(Value::Nothing(())), failure: None, log: None } => Either::A(call_id),
        completion => Either::B(completion),
    };
    completions.into_iter().map(shorten).collect()
}

/// Sets whether the event loop stays alive for the queue.
#[napi(catch_unwind)]
pub fn keep_alive(env: Env, queue: u32, alive: bool) -> napi::Result<()> {
    let Some(wake) = queues().get(&queue).map(|queue| queue.wake.raw()) else { return Ok(()) };
    let set = if alive { sys::napi_ref_threadsafe_function } else { sys::napi_unref_threadsafe_function };
    // SAFETY: this is the thread of the queue's environment, which alone removes the queue.
    check_status!(unsafe { set(env.raw(), wake) })
}
