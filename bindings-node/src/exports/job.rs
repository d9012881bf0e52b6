//! Jobs and their runs. A small run takes two native calls, and no call waits.

use napi_derive::napi;

use crate::abi::*;
use crate::convert::failure::{Result, at_once, check};
use crate::convert::packed::{Packed, Reader, job_buffer};
use crate::convert::values::{Id, Memory, c_string};

#[napi(object, object_to_js = false)]
pub struct Formula {
    pub of: u32,
    pub index: u32,
    pub text: String,
}

/// `packed` holds for each step 1 and a shape if it is a kernel, or 0 if it is a function; and its arguments.
#[napi(catch_unwind)]
pub fn create_job(pool: Id, kernels: Vec<String>, packed: Packed<'_>, formulas: Vec<Formula>) -> Result<Id> {
    let mut reader = Reader::new(packed);
    let parts = kernels.iter().map(|name| {
        let shape = (reader.word() != 0).then(|| reader.shape());
        Ok((
            c_string(name, if shape.is_some() { "a kernel's name" } else { "a function's name" })?,
            shape,
            reader.arguments(),
        ))
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let steps: Vec<cuhold_step> = parts
        .iter()
        .map(|(name, config, args)| cuhold_step {
            kernel: name.as_ptr(),
            config: config.as_ref().map_or(std::ptr::null(), std::ptr::from_ref),
            args: args.as_ptr(),
            count: args.len(),
        })
        .collect();
    let texts = formulas.iter().map(|it| Ok(c_string(&it.text, "a formula")?)).collect::<Result<Vec<_>>>()?;
    let formulas: Vec<cuhold_formula> = std::iter::zip(&formulas, &texts)
        .map(|(&Formula { of, index, .. }, text)| cuhold_formula { of, index, text: text.as_ptr() })
        .collect();
    let (pool, mut job) = (cuhold_pool { id: pool.0 }, cuhold_job { id: 0 });
    // SAFETY: the steps point into `parts`, whose arguments point into the reader; and the formulas into `texts`.
    check(unsafe {
        cuhold_job_create_with_formulas(pool, steps.as_ptr(), steps.len(), formulas.as_ptr(), formulas.len(), &mut job)
    })?;
    Ok(Id(job.id))
}

/// Throws if the job passes this buffer for a pointer to another type than `element`.
#[napi(catch_unwind)]
pub fn check_element(job: Id, role: u32, index: u32, element: u32) -> Result<()> {
    Ok(check(cuhold_job_check_element(cuhold_job { id: job.0 }, job_buffer(role, index), element))?)
}

/// Where an input or an output of a run starts in pinned memory. With an id of 0, an input that `write_input` gives.
#[napi(object, object_to_js = false)]
pub struct Place {
    pub pinned: Id,
    pub offset: f64,
}

/// Queues a run. Gives its ticket, or nothing if the pool has no room.
///
/// `packed` holds the job's id; four lists, of the sizes of the inputs, outputs and scratch buffers and of the grids'
/// extents; and the scalars, as arguments.
#[cfg_attr(feature = "types", napi)]
pub fn submit_run(packed: Packed<'_>, inputs: Vec<Memory>) -> Result<Option<Id>> {
    start_run(packed, inputs, None)
}

/// The same for a run with large or pinned arrays. `places` has an item for each input, and then for each output.
#[cfg_attr(feature = "types", napi)]
pub fn begin_run(packed: Packed<'_>, inputs: Vec<Memory>, places: Vec<Option<Place>>) -> Result<Option<Id>> {
    start_run(packed, inputs, Some(&places))
}

#[inline(always)]
fn start_run(packed: Packed<'_>, inputs: Vec<Memory>, places: Option<&[Option<Place>]>) -> Result<Option<Id>> {
    let mut reader = Reader::new(packed);
    let job = cuhold_job { id: reader.word() };
    let input = |(index, (input, &bytes)): (usize, (Memory, &u64))| {
        let is_elsewhere = places.is_some_and(|places| places[index].is_some());
        let data = if is_elsewhere { std::ptr::null() } else { input.covering(bytes as usize)?.cast_const() };
        Ok(cuhold_input { data, bytes })
    };
    let inputs = std::iter::zip(inputs, reader.list()).enumerate().map(input).collect::<Result<Vec<_>>>()?;
    let outputs = reader.list();
    let scratch = reader.list();
    let grids: Vec<u32> = reader.list().iter().map(|&extent| extent as u32).collect();
    let scalars = reader.arguments();
    let pinned = Vec::from_iter(places.unwrap_or_default().iter().map(|place| {
        let (id, offset) = place.as_ref().map_or((0, 0), |place| (place.pinned.0, place.offset as u64));
        cuhold_place { pinned: cuhold_pinned { id }, offset }
    }));
    let pinned_from =
        |start: usize, count: usize| places.map_or(std::ptr::null(), |_| pinned[start..][..count].as_ptr());
    let run = cuhold_run {
        struct_size: size_of::<cuhold_run>(),
        inputs: inputs.as_ptr(),
        input_count: inputs.len(),
        output_bytes: outputs.as_ptr(),
        output_count: outputs.len(),
        scratch_bytes: scratch.as_ptr(),
        scratch_count: scratch.len(),
        scalars: scalars.as_ptr(),
        scalar_count: scalars.len(),
        grids: grids.as_ptr(),
        grid_count: grids.len() / 3,
        pinned_inputs: pinned_from(0, inputs.len()),
        pinned_outputs: pinned_from(inputs.len(), outputs.len()),
    };
    let submit = if places.is_some() { cuhold_job_begin } else { cuhold_job_submit };
    let mut ticket = cuhold_ticket { id: 0 };
    // SAFETY: each list has its count, and each input its size, since no JavaScript runs meanwhile.
    let is_queued = at_once(unsafe { submit(job, &run, 0, &mut ticket) })?;
    Ok(is_queued.then_some(Id(ticket.id)))
}

/// Copies a range of the array to the run's input, which has all that comes before it.
#[cfg_attr(feature = "types", napi)]
pub fn write_input(ticket: Id, index: u32, from: Memory, total: f64, offset: f64, bytes: f64) -> Result<()> {
    let (offset, bytes) = (offset as usize, bytes as usize);
    let from = from.covering(offset.saturating_add(bytes).max(total as usize))?.wrapping_byte_add(offset);
    // SAFETY: the array covers the range, and no JavaScript runs meanwhile.
    check(unsafe { cuhold_ticket_write(cuhold_ticket { id: ticket.0 }, index, from, bytes as u64) })?;
    Ok(())
}

/// Gives false while the run is still writing to its pinned outputs.
#[napi(catch_unwind)]
pub fn cancel_run(ticket: Id) -> bool {
    let ticket = cuhold_ticket { id: ticket.0 };
    cuhold_ticket_cancel(ticket) != CUHOLD_OK || cuhold_ticket_wait(ticket, 0) != CUHOLD_ERR_TIMEOUT
}

/// False if the run has no result yet.
#[cfg_attr(feature = "types", napi)]
pub fn poll_run(ticket: Id) -> Result<bool> {
    at_once(cuhold_ticket_wait(cuhold_ticket { id: ticket.0 }, 0))
}

/// Copies an output, and with `is_last` then closes the ticket. False if the run has no result yet.
#[cfg_attr(feature = "types", napi)]
pub fn read_output(ticket: Id, index: u32, to: Memory, bytes: f64, is_last: bool) -> Result<bool> {
    let to = to.covering(bytes as usize)?;
    // SAFETY: the array has that many bytes, and no JavaScript runs meanwhile.
    let is_read = at_once(unsafe { cuhold_ticket_read(cuhold_ticket { id: ticket.0 }, index, 0, to, bytes as u64) })?;
    if is_read && is_last {
        cuhold_close(ticket.0);
    }
    Ok(is_read)
}

/// Copies a range of an output to the same range of the array.
#[napi(catch_unwind)]
pub fn read_output_part(ticket: Id, index: u32, to: Memory, total: f64, offset: f64, bytes: f64) -> Result<()> {
    let (offset, bytes) = (offset as usize, bytes as usize);
    let to = to.covering(offset.saturating_add(bytes).max(total as usize))?.wrapping_byte_add(offset);
    // SAFETY: the array covers the range, and no JavaScript runs meanwhile.
    check(unsafe { cuhold_ticket_read(cuhold_ticket { id: ticket.0 }, index, offset as u64, to, bytes as u64) })?;
    Ok(())
}
