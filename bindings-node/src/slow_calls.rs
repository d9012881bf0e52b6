//! The calls that may wait. Each runs on another thread, and its outcome comes to the inbox under the caller's ticket.

use std::panic::{UnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use napi_derive::napi;

use crate::abi::*;
use crate::cancel::cancellable;
use crate::failure::{Failure, Result, check};
use crate::inbox::{self, Letter, Value};
use crate::records::Occupancy;
use crate::values::{Id, Memory, c_string};
use crate::{lifetime, threads};

/// Posts the letter that `call` gives, if any.
pub fn start_letter<L: Into<Option<Letter>>>(
    inbox: u32,
    ticket: u32,
    call: impl FnOnce() -> L + Send + UnwindSafe + 'static,
) -> Result<()> {
    let job = move || {
        let message = "the Node.js addon panicked; please report this";
        let panicked = |_| Some(Letter::new(ticket, Err(Failure::new(CUHOLD_ERR_INTERNAL, message))));
        if let Some(letter) = catch_unwind(call).map_or_else(panicked, L::into) {
            inbox::post(inbox, letter);
        }
    };
    threads::submit(Box::new(job))
        .map_err(|error| Failure::new(CUHOLD_ERR_OUT_OF_MEMORY, format!("cannot start a thread: {error}")).into())
}

pub fn start(
    inbox: u32,
    ticket: u32,
    call: impl FnOnce() -> std::result::Result<Value, Failure> + Send + UnwindSafe + 'static,
) -> Result<()> {
    start_letter(inbox, ticket, move || Letter::new(ticket, call()))
}

/// For a call that would hold up others, or waste much, if it went on after its caller had given up.
pub fn start_cancellable(
    inbox: u32,
    ticket: u32,
    call: impl FnOnce() -> std::result::Result<Value, Failure> + Send + UnwindSafe + 'static,
) -> Result<()> {
    start(inbox, ticket, cancellable(inbox, ticket, call))
}

/// On the JavaScript thread, which is the one that changes it.
pub fn read_environment(instance: Id) -> Result<()> {
    Ok(check(cuhold_instance_read_environment(cuhold_instance { id: instance.0 }))?)
}

/// An instance that only carries the environment from the JavaScript thread, where it is safe to read, to another.
struct Lister(cuhold_instance);

impl Drop for Lister {
    fn drop(&mut self) {
        cuhold_shutdown(self.0, 0);
    }
}

#[napi(catch_unwind)]
pub fn list_devices(inbox: u32, ticket: u32) -> Result<()> {
    let options = cuhold_options { mode: CUHOLD_MODE_AUTO, ..sized!(cuhold_options) };
    let mut instance = cuhold_instance { id: 0 };
    // SAFETY: both are locals.
    check(unsafe { cuhold_init(&options, &mut instance) })?;
    let lister = Lister(instance);
    start(inbox, ticket, move || {
        let _lister = lister;
        let mut count = 0;
        // SAFETY: the output is a local.
        check(unsafe { cuhold_instance_device_count(instance, &mut count) })?;
        let describe = |ordinal| {
            let mut info = sized!(cuhold_device_info);
            // SAFETY: the output is a local.
            check(unsafe { cuhold_instance_device_describe(instance, ordinal, &mut info) }).map(|()| info.into())
        };
        (0..count).map(describe).collect::<std::result::Result<_, _>>().map(Value::C)
    })
}

#[napi(catch_unwind)]
pub fn open_device(inbox: u32, ticket: u32, instance: Id, ordinal: u32) -> Result<()> {
    read_environment(instance)?;
    start(inbox, ticket, move || {
        let mut device = cuhold_device { id: 0 };
        // SAFETY: the output is a local.
        check(unsafe { cuhold_device_open(cuhold_instance { id: instance.0 }, ordinal, &mut device) })?;
        Ok(Value::A(Id(device.id)))
    })
}

#[napi(catch_unwind)]
pub fn restart_device(inbox: u32, ticket: u32, device: Id, timeout_ms: u32) -> Result<()> {
    start(inbox, ticket, move || check(cuhold_device_restart(cuhold_device { id: device.0 }, timeout_ms)).map(Value::F))
}

#[napi(catch_unwind)]
pub fn device_memory(inbox: u32, ticket: u32, device: Id) -> Result<()> {
    start(inbox, ticket, move || {
        let mut info = sized!(cuhold_memory_info);
        // SAFETY: the output is a local.
        check(unsafe { cuhold_device_memory(cuhold_device { id: device.0 }, &mut info) })?;
        Ok(Value::D(info.into()))
    })
}

#[napi(catch_unwind)]
pub fn trim_device(inbox: u32, ticket: u32, device: Id) -> Result<()> {
    start(inbox, ticket, move || check(cuhold_device_trim(cuhold_device { id: device.0 })).map(Value::F))
}

/// Makes a stream that never waits for room.
#[napi(catch_unwind)]
pub fn create_stream(inbox: u32, ticket: u32, device: Id) -> Result<()> {
    start(inbox, ticket, move || {
        let mut stream = cuhold_stream { id: 0 };
        // SAFETY: the output is a local.
        check(unsafe { cuhold_stream_create(cuhold_device { id: device.0 }, &mut stream) })?;
        check(cuhold_stream_set_timeout(stream, 0)).inspect_err(|_| _ = cuhold_close(stream.id))?;
        Ok(Value::A(Id(stream.id)))
    })
}

/// Most allocations take far less than a wake-up. One that is made within `poll_us` is given here, and has no letter.
#[napi(catch_unwind)]
pub fn alloc(inbox: u32, ticket: u32, device: Id, bytes: f64, zeroed: bool, poll_us: u32) -> Result<Option<Id>> {
    // No handle has either id.
    const POLLING: u64 = 0;
    const GONE: u64 = u64::MAX;
    let ours = Arc::new(AtomicU64::new(if poll_us > 0 { POLLING } else { GONE }));
    let theirs = ours.clone();
    start_letter(inbox, ticket, move || {
        let alloc = if zeroed { cuhold_buffer_alloc } else { cuhold_buffer_alloc_uninit };
        let mut buffer = cuhold_buffer { id: 0 };
        // SAFETY: the output is a local.
        let outcome = check(unsafe { alloc(cuhold_device { id: device.0 }, bytes as u64, &mut buffer) });
        let is_taken = outcome.is_ok() && theirs.compare_exchange(POLLING, buffer.id, SeqCst, SeqCst).is_ok();
        (!is_taken).then(|| Letter::new(ticket, outcome.map(|()| Value::A(Id(buffer.id)))))
    })?;
    threads::spin_while(Duration::from_micros(poll_us.into()), || ours.load(SeqCst) == POLLING);
    Ok(Some(ours.swap(GONE, SeqCst)).filter(|id| ![POLLING, GONE].contains(id)).map(Id))
}

#[napi(catch_unwind)]
pub fn load_module(inbox: u32, ticket: u32, device: Id, image: Memory) -> Result<()> {
    let image = image.copy()?;
    start_cancellable(inbox, ticket, move || {
        let (device, mut module) = (cuhold_device { id: device.0 }, cuhold_module { id: 0 });
        // SAFETY: the image is our own copy, of that size, and the output is a local.
        check(unsafe { cuhold_module_load(device, image.as_ptr().cast(), image.len() as u64, &mut module) })?;
        Ok(Value::A(Id(module.id)))
    })
}

#[napi(catch_unwind)]
pub fn elapsed(inbox: u32, ticket: u32, from: Id, to: Id, timeout_ms: u32) -> Result<()> {
    start(inbox, ticket, move || {
        let (from, to, mut ms) = (cuhold_event { id: from.0 }, cuhold_event { id: to.0 }, 0.0);
        // SAFETY: the output is a local.
        check(unsafe { cuhold_event_elapsed(from, to, timeout_ms, &mut ms) })?;
        Ok(Value::B(ms))
    })
}

#[napi(catch_unwind)]
pub fn shutdown(inbox: u32, ticket: u32, instance: Id, timeout_ms: u32) -> Result<()> {
    start_letter(inbox, ticket, move || {
        let mut report = sized!(cuhold_report);
        // SAFETY: the output is a local.
        let status = unsafe { cuhold_shutdown_report(cuhold_instance { id: instance.0 }, timeout_ms, &mut report) };
        let failure = check(status).err();
        if failure.is_none() {
            lifetime::forget(instance);
        }
        threads::dismiss();
        Letter { ticket, value: Some(Value::E(report.into())), failure, log: None }
    })
}

#[napi(catch_unwind)]
pub fn find_global(inbox: u32, ticket: u32, module: Id, name: String) -> Result<()> {
    let name = c_string(&name, "a variable's name")?;
    start(inbox, ticket, move || {
        let mut buffer = cuhold_buffer { id: 0 };
        // SAFETY: the name ends with a NUL, and the output is a local.
        check(unsafe { cuhold_module_global(cuhold_module { id: module.0 }, name.as_ptr(), &mut buffer) })?;
        Ok(Value::A(Id(buffer.id)))
    })
}

#[napi(catch_unwind)]
pub fn occupancy(inbox: u32, ticket: u32, kernel: Id, threads: u32, shared_bytes: u32) -> Result<()> {
    start(inbox, ticket, move || {
        let (kernel, mut block, mut grid) = (cuhold_kernel { id: kernel.0 }, 0, 0);
        // SAFETY: the outputs are locals.
        check(unsafe { cuhold_kernel_occupancy(kernel, threads, shared_bytes, &mut block, &mut grid) })?;
        Ok(Value::G(Occupancy { block, grid }))
    })
}

/// One end of a copy between GPUs.
#[napi(object, object_to_js = false)]
pub struct End {
    pub stream: Id,
    pub buffer: Id,
    pub offset: f64,
}

#[napi(catch_unwind)]
pub fn copy_across(inbox: u32, ticket: u32, to: End, from: End, bytes: f64, timeout_ms: u32) -> Result<()> {
    let parts = |end: End| (cuhold_stream { id: end.stream.0 }, cuhold_buffer { id: end.buffer.0 }, end.offset as u64);
    let (to, from) = (parts(to), parts(from));
    start(inbox, ticket, move || {
        check(cuhold_copy_across(to.0, to.1, to.2, from.0, from.1, from.2, bytes as u64, timeout_ms)).map(Value::F)
    })
}
