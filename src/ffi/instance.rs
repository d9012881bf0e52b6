//! Starting and ending an instance.

use std::ffi::c_char;
use std::mem::offset_of;

use super::boundary::{Growable, boundary, optional_path, output};
use super::handles::cuhold_instance;
use super::status::cuhold_status;
use super::version::check_only_copy;
use crate::model::error::fail;
use crate::model::limits::Limits;
use crate::os::environment::Environment;
use crate::runtime::ops::{self, Mode, Report, Settings};

/// The size that 0.1's Python example declares, and that of its header.
const OPTIONS_SIZES: &[usize] = &[offset_of!(cuhold_options, program), offset_of!(cuhold_options, stack_bytes)];

/// The mode that the variable CUHOLD_MODE names, or else auto.
pub const CUHOLD_MODE_DEFAULT: u32 = 0;
/// In-process, unless there is a watchdog or CUDA cannot be used in this process: after a fault, a hang, or a fork that
/// followed its initialisation. Then as isolated.
pub const CUHOLD_MODE_AUTO: u32 = 1;
/// GPUs are driven from threads of the host process, which can share their contexts with CUDA code of its own.
pub const CUHOLD_MODE_IN_PROCESS: u32 = 2;
/// Each GPU is driven from a worker process, which a restart replaces. The host process never loads the driver.
pub const CUHOLD_MODE_ISOLATED: u32 = 3;

/// In an instance's flags: keep a spare worker for each open GPU, so that a restart need not wait for a new context.
/// It costs the memory of a context. Not for in-process mode.
pub const CUHOLD_STANDBY: u32 = 1;

/// An instance's settings. Zero is the default for each.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct cuhold_options {
    pub struct_size: usize,
    /// One of `CUHOLD_MODE_*`.
    pub mode: u32,
    /// The device is lost when one kernel, copy or driver call has taken this long. Waiting for another stream's event
    /// does not count, but waiting for room on a GPU that other kernels fill does. A module's load has until its own
    /// deadline. 0: no watchdog.
    pub hang_timeout_ms: u32,
    /// The most bytes of buffers that the instance may hold on each GPU. 0: no limit.
    pub memory_limit: u64,
    /// The deadline of calls that have no timeout of their own. 0: 60,000.
    pub call_timeout_ms: u32,
    /// CUHOLD_STANDBY, or 0.
    pub flags: u32,
    /// The path of the `cuhold` program, which runs the workers. NULL: what the variable CUHOLD_PROGRAM names, or else
    /// the one installed with the library.
    pub program: *const c_char,
    /// The least that each GPU is to have for kernels, also after a restart and in pools: the stack of each thread, the
    /// launches that kernels may have pending, the heap of `malloc` and `new`, and the buffer of `printf`. 0: CUDA's
    /// default. cuhold_device_attribute reads them.
    ///
    /// In-process they are the whole context's, so none is ever lowered. To raise one, an open waits for running kernels,
    /// and gives INVALID_ARGUMENT if they have used the heap or `printf` already.
    pub stack_bytes: u32,
    pub pending_launches: u32,
    pub heap_bytes: u64,
    pub printf_bytes: u64,
}

/// What a shutdown found and did.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct cuhold_report {
    pub struct_size: usize,
    /// Handles that the host had not closed.
    pub left_open: u64,
    /// GPUs whose context the instance has let go of.
    pub contexts: u64,
    /// Streams destroyed. Like the counts below, it includes those closed earlier that were waiting for work to end.
    pub streams: u64,
    /// Recorded events destroyed.
    pub events: u64,
    /// Modules unloaded.
    pub modules: u64,
    /// Buffers freed.
    pub buffers: u64,
    /// Their total size.
    pub buffer_bytes: u64,
    /// Pinned buffers freed.
    pub pinned: u64,
    /// Their total size.
    pub pinned_bytes: u64,
    /// Adopted objects destroyed.
    pub adopted: u64,
    /// What will never be destroyed: adopted objects passed over because a deadline had passed; a context
    /// that hung in-process, with all that is in it; and each block of GPU memory that the driver refused to free.
    /// The last two count also if the device has been restarted since.
    pub abandoned: u64,
    /// Things and contexts that still remained at the deadline. 0 when the shutdown succeeded.
    pub remaining: u64,
}

/// Makes an instance. Touches no driver, starts no thread and never waits, so a library's constructor may call it.
/// Each plugin, and each Node.js Worker, should have its own. It fails as cuhold_version_check does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_init(
    options_or_null: *const cuhold_options,
    out: *mut cuhold_instance,
) -> cuhold_status {
    boundary("cuhold_init", || {
        // SAFETY: each pointer is NULL or valid, as the header requires.
        let (out, options, program) = unsafe {
            let out = output(out, "out")?;
            let options = match options_or_null.is_null() {
                true => cuhold_options::default(),
                false => Growable::since(OPTIONS_SIZES, options_or_null, "options")?.read()?,
            };
            (out, options, optional_path(options.program))
        };
        check_only_copy()?;
        let mode = match options.mode {
            CUHOLD_MODE_DEFAULT => Mode::from_environment()?,
            CUHOLD_MODE_AUTO => Mode::Auto,
            CUHOLD_MODE_IN_PROCESS => Mode::InProcess,
            CUHOLD_MODE_ISOLATED => Mode::Isolated,
            other => fail!(InvalidArgument, "mode {other} is not one of CUHOLD_MODE_*"),
        };
        let cuhold_options { hang_timeout_ms, memory_limit, call_timeout_ms, flags, .. } = options;
        if flags & !CUHOLD_STANDBY != 0 {
            fail!(InvalidArgument, "the options have flags {flags:#x}, but only CUHOLD_STANDBY is defined");
        }
        let cuhold_options { stack_bytes, pending_launches, heap_bytes, printf_bytes, .. } = options;
        let has_standby = flags & CUHOLD_STANDBY != 0;
        let environment = Environment::capture(program)?.into();
        out.id = ops::init(Settings {
            mode,
            hang_timeout_ms,
            call_timeout_ms,
            memory_limit,
            limits: Limits { stack_bytes, pending_launches, heap_bytes, printf_bytes },
            has_standby,
            is_in_pool: false,
            environment,
            has_fixed_environment: false,
        })?;
        Ok(())
    })
}

/// Drops all of an instance's references. Its handles are dead at once. The work already submitted finishes; then each
/// thing is destroyed before what it needs and otherwise newest first, each context is released, and the threads stop.
/// Modules, pinned buffers and arrays are passed over until the GPU is idle, since destroying one would stall its work.
/// A buffer that another library has as a tensor is passed over until that is deleted. If it is itself borrowed, with
/// no release, then all that is older waits too.
///
/// OK: teardown is complete, and no callback is running or will run, so the caller may be unloaded. Shutting down
/// again gives OK too. It waits for threads that have entered a device to leave and, in-process, for a moment when no
/// instance has work running on the GPU.
/// TIMEOUT: no callback will start, but one may be running; workers are killed, and cuhold frees its own objects in the
/// background. Calling again waits again.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_shutdown(instance: cuhold_instance, timeout_ms: u32) -> cuhold_status {
    boundary("cuhold_shutdown", || ops::shutdown(instance.id, timeout_ms, &mut Report::default()))
}

/// cuhold_shutdown, which also fills `out` when it gives OK or TIMEOUT. The counts cover the whole teardown so far;
/// they are zero once an earlier shutdown has succeeded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_shutdown_report(
    instance: cuhold_instance,
    timeout_ms: u32,
    out: *mut cuhold_report,
) -> cuhold_status {
    boundary("cuhold_shutdown_report", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { Growable::new(out, "out") }?;
        let mut report = Report::default();
        let result = ops::shutdown(instance.id, timeout_ms, &mut report);
        let Report { left_open, contexts, destroyed, adopted, abandoned, remaining } = report;
        let report = cuhold_report {
            struct_size: 0,
            left_open,
            contexts,
            streams: destroyed.streams,
            events: destroyed.events,
            modules: destroyed.modules,
            buffers: destroyed.buffers,
            buffer_bytes: destroyed.buffer_bytes,
            pinned: destroyed.pinned,
            pinned_bytes: destroyed.pinned_bytes,
            adopted,
            abandoned,
            remaining,
        };
        // SAFETY: an output is writable.
        unsafe { out.write(report) };
        result
    })
}

/// Lets another thread cancel this thread's calls, until this is called again. Never waits.
///
/// Once `*flag_or_null` is not 0, a call that is waiting gives CANCELLED within 100 ms, with the effects of a timeout.
/// Restart and shutdown are not cancelled. Write the flag atomically, and keep it valid until it is replaced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_set_cancel_flag(flag_or_null: *const u32) -> cuhold_status {
    boundary("cuhold_set_cancel_flag", || {
        if !flag_or_null.is_aligned() {
            fail!(InvalidArgument, "the flag is not aligned to 4 bytes");
        }
        // SAFETY: it is null or stays valid, as the header requires, and an atomic has the layout of its integer.
        unsafe { ops::set_cancel_flag(flag_or_null.cast()) };
        Ok(())
    })
}

/// For a host that opens GPUs on one thread and changes its environment on another. Never waits.
///
/// An instance copies the environment and the working directory at each cuhold_device_open, cuhold_pool_create and
/// cuhold_compile until it has a GPU or a pool, and then keeps that copy. This call makes the copy instead, on the same
/// terms, and those calls then never do.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_instance_read_environment(instance: cuhold_instance) -> cuhold_status {
    boundary("cuhold_instance_read_environment", || ops::instance::read_environment(instance.id))
}
