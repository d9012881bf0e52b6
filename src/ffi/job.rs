//! Jobs, their runs, and tickets.

use std::borrow::Cow;
use std::ffi::{c_char, c_void};

use super::argument::{arguments, cuhold_arg};
use super::boundary::{Growable, boundary, input_array, input_bytes, input_text, memory, output};
use super::handles::{cuhold_job, cuhold_pinned, cuhold_pool, cuhold_ticket};
use super::launch::{cuhold_launch_config, read_shape};
use super::module::give_parameter;
use super::status::cuhold_status;
use crate::model::allocation::Few;
use crate::model::error::Result;
use crate::pool::calls::formulas::Subject;
use crate::pool::calls::job::{self, MAX_INDEXES, MAX_STEPS};
use crate::pool::calls::submit::{Submission, submit};
use crate::pool::calls::{pinned, ticket};
use crate::runtime::ops::Place;

/// One launch or call of a job.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_step {
    /// The name of a kernel or a function that the pool has loaded.
    pub kernel: *const c_char,
    /// NULL for a function, whose result is dropped. If it fails, so does the run, and its later steps are left out.
    pub config: *const cuhold_launch_config,
    /// Values; what stands for each run's own: cuhold_arg_input, _output, _scratch and _scalar; _constant; or
    /// _pool_object.
    pub args: *const cuhold_arg,
    pub count: usize,
}

/// Bytes of the caller's.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_input {
    pub data: *const c_void,
    pub bytes: u64,
}

/// Where an input or an output of a run starts, in memory from cuhold_pool_pinned_alloc. All zeros for one that is not
/// pinned.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_place {
    pub pinned: cuhold_pinned,
    pub offset: u64,
}

/// What one run of a job has of its own. Each count is one more than the highest index that the job's steps name, and
/// an array may be NULL when its count is 0.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_run {
    pub struct_size: usize,
    pub inputs: *const cuhold_input,
    pub input_count: usize,
    pub output_bytes: *const u64,
    pub output_count: usize,
    pub scratch_bytes: *const u64,
    pub scratch_count: usize,
    /// Numbers, or structs that hold no buffer.
    pub scalars: *const cuhold_arg,
    pub scalar_count: usize,
    /// Three numbers for each step, in place of any grid. `grid_count` is the number of steps, or 0.
    pub grids: *const u32,
    pub grid_count: usize,
    /// NULL, or one for each input. For a pinned input, `data` is ignored.
    pub pinned_inputs: *const cuhold_place,
    /// NULL, or one for each output. The ticket does not keep a pinned output.
    pub pinned_outputs: *const cuhold_place,
}

/// What cuhold_kernel_parameter says, for a kernel that the pool has loaded. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pool_parameter(
    pool: cuhold_pool,
    kernel: *const c_char,
    index: usize,
    out_kind: *mut u32,
    out_bytes: *mut u32,
) -> cuhold_status {
    // SAFETY: each is NULL or valid, and `kernel` ends with a NUL, as the header requires.
    boundary("cuhold_pool_parameter", || unsafe {
        give_parameter(out_kind, out_bytes, || {
            job::parameter(pool.id, &input_text(kernel, "kernel")?.to_string_lossy(), index)
        })
    })
}

/// Describes a job: 1 to 256 steps, which run in order and are checked as a launch is. Never waits.
///
/// A run may be started more than once, on any member, so its steps must change nothing but its own buffers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_job_create(
    pool: cuhold_pool,
    steps: *const cuhold_step,
    count: usize,
    out: *mut cuhold_job,
) -> cuhold_status {
    // SAFETY: each pointer is NULL or valid, as the header requires.
    boundary("cuhold_job_create", || unsafe { create_job(pool, steps, count, Ok(Vec::new()), out) })
}

/// # Safety
/// Each pointer, also in the steps, is NULL or valid.
pub(super) unsafe fn create_job(
    pool: cuhold_pool,
    steps: *const cuhold_step,
    count: usize,
    formulas: Result<Vec<(Subject, Cow<'_, str>)>>,
    out: *mut cuhold_job,
) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        let out = output(out, "out")?;
        let read = |step: &cuhold_step| {
            let name = input_text(step.kernel, "kernel")?.to_string_lossy().into_owned();
            let shape = (!step.config.is_null()).then(|| read_shape(step.config)).transpose()?;
            Ok((name, shape, arguments(step.args, step.count, "args")?))
        };
        out.id = job::create(pool.id, input_array(steps, count, MAX_STEPS, "steps")?.iter().map(read), &formulas?)?;
    }
    Ok(())
}

/// Allocates zeroed, page-aligned host memory that the pool's runs read and write without the CPU: see cuhold_place.
/// cuhold_pinned_data gives its address. It outlives any loss, and after its close it is freed when the runs that use
/// it have ended. A member pins it when a run first needs it there, which is slow, so keep and reuse it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pool_pinned_alloc(
    pool: cuhold_pool,
    bytes: u64,
    out: *mut cuhold_pinned,
) -> cuhold_status {
    boundary("cuhold_pool_pinned_alloc", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = pinned::alloc(pool.id, bytes)?;
        Ok(())
    })
}

/// Queues a run, with a copy of all that `run` points to. Waits only if the pool's queue is full; a watch for
/// CUHOLD_WHEN_ROOM on the pool says when to try again. Runs may finish in any order.
///
/// Pinned inputs and outputs are not copied. Leave them alone until cuhold_ticket_wait gives the run's status. A pinned
/// output that overlaps anything of this run's, or of an unfinished one's, is refused. The call also waits while a
/// cancelled run is still writing there.
///
/// The run gets exactly one result or one error. If its device is lost it runs again, and it fails with DEVICE_LOST
/// only if it is found to be the cause, or the pool has no member left. hang_timeout_ms applies to the whole run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_job_submit(
    job: cuhold_job,
    run: *const cuhold_run,
    timeout_ms: u32,
    out: *mut cuhold_ticket,
) -> cuhold_status {
    boundary("cuhold_job_submit", || {
        // SAFETY: each pointer, also in the run, is NULL or valid, as the header requires.
        unsafe {
            let out = output(out, "out")?;
            out.id = submit_run(job, run, timeout_ms, false)?;
        }
        Ok(())
    })
}

/// cuhold_job_submit for an event loop, which must not make a long copy in one step. An ordinary input whose `data` is
/// NULL is left for cuhold_ticket_write. The run takes its place among runs, writes and variables when it is whole.
///
/// On a served pool, a ticket with large outputs counts against the client's share until it is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_job_begin(
    job: cuhold_job,
    run: *const cuhold_run,
    timeout_ms: u32,
    out: *mut cuhold_ticket,
) -> cuhold_status {
    boundary("cuhold_job_begin", || {
        // SAFETY: each pointer, also in the run, is NULL or valid, as the header requires.
        unsafe {
            let out = output(out, "out")?;
            out.id = submit_run(job, run, timeout_ms, true)?;
        }
        Ok(())
    })
}

/// # Safety
/// Each pointer, also in the run, is NULL or valid.
unsafe fn submit_run(job: cuhold_job, run: *const cuhold_run, timeout_ms: u32, is_in_pieces: bool) -> Result<u64> {
    // SAFETY: the caller's contract.
    unsafe {
        let run = Growable::since(&[std::mem::offset_of!(cuhold_run, pinned_inputs)], run, "run")?.read()?;
        let inputs = input_array(run.inputs, run.input_count, MAX_INDEXES, "inputs")?;
        let outputs = input_array(run.output_bytes, run.output_count, MAX_INDEXES, "output_bytes")?;
        let places = |list: *const cuhold_place, count| {
            let list = if list.is_null() { &[] } else { std::slice::from_raw_parts(list, count) };
            Vec::from_iter(list.iter().map(|place| Place { id: place.pinned.id, offset: place.offset }))
        };
        let pinned = [places(run.pinned_inputs, inputs.len()), places(run.pinned_outputs, outputs.len())];
        let data = inputs.iter().enumerate().map(|(index, input)| {
            let is_pinned = pinned[0].get(index).is_some_and(|place| place.id != 0);
            let bytes = if is_pinned || is_in_pieces && input.data.is_null() { 0 } else { input.bytes };
            input_bytes(input.data, bytes, "an input's data")
        });
        let submission = Submission {
            inputs: &data.collect::<Result<Few<_>>>()?,
            sizes: [
                &Few::from_iter(inputs.iter().map(|input| input.bytes)),
                outputs,
                input_array(run.scratch_bytes, run.scratch_count, MAX_INDEXES, "scratch_bytes")?,
            ],
            pinned: [&pinned[0], &pinned[1]],
            scalars: arguments(run.scalars, run.scalar_count, "scalars")?,
            grids: input_array(run.grids.cast(), run.grid_count, MAX_STEPS, "grids")?,
            is_in_pieces,
        };
        submit(job.id, timeout_ms, submission)
    }
}

/// Copies the next `bytes` bytes of an input that cuhold_job_begin left out. The last of all queue the run.
/// Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_ticket_write(
    ticket: cuhold_ticket,
    index: u32,
    from: *const c_void,
    bytes: u64,
) -> cuhold_status {
    // SAFETY: `from` is readable for `bytes`, as the header requires.
    boundary("cuhold_ticket_write", || ticket::write(ticket.id, index, unsafe { input_bytes(from, bytes, "from") }?))
}

/// Waits for a run, and gives its status: the same each time, once it has one. TIMEOUT only means that it has none yet.
/// For a run with pinned memory, the thread's cancel flag gives that too, and not CANCELLED.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_ticket_wait(ticket: cuhold_ticket, timeout_ms: u32) -> cuhold_status {
    boundary("cuhold_ticket_wait", || ticket::wait(ticket.id, timeout_ms))
}

/// Copies `bytes` bytes from `offset` in an output, which the ticket keeps until it is closed. Never waits: unless the
/// run has succeeded, it gives what a wait with a timeout of 0 would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_ticket_read(
    ticket: cuhold_ticket,
    index: u32,
    offset: u64,
    to: *mut c_void,
    bytes: u64,
) -> cuhold_status {
    boundary("cuhold_ticket_read", || {
        let to = memory(to, bytes, "to")?.as_ptr();
        // SAFETY: `to` is writable for `bytes`, as the header requires.
        unsafe { ticket::read(ticket.id, index, offset, bytes, to) }
    })
}

/// Gives a run the status CANCELLED, unless it has one already. Never waits. A run that is in flight goes on, but its
/// outputs are dropped and it is not run again. Closing the ticket cancels it too, and so does shutdown.
///
/// If its pinned outputs are already crossing the bus, it gets that status when they have. So wait for the ticket
/// before you touch them.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_ticket_cancel(ticket: cuhold_ticket) -> cuhold_status {
    boundary("cuhold_ticket_cancel", || ticket::cancel(ticket.id))
}
