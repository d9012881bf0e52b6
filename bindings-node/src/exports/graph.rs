//! Graphs. A launch is packed as its stream, its graph and its arguments.

use napi_derive::napi;

use super::buffer::CopyEnd;
use super::pitched::Pitched;
use crate::abi::*;
use crate::background::completions::Value;
use crate::background::start_cancellable;
use crate::convert::failure::{Result, at_once, check};
use crate::convert::packed::{Packed, Reader};
use crate::convert::values::Id;

type Entry = unsafe extern "C" fn(cuhold_stream, cuhold_graph, *const cuhold_arg, usize) -> cuhold_status;

/// Gives the recorder.
#[napi(catch_unwind)]
pub fn begin_recording(
    device: Id,
    durable: bool,
    inputs: Vec<f64>,
    outputs: Vec<f64>,
    scratch: Vec<f64>,
) -> Result<Id> {
    let [inputs, outputs, scratch] = [inputs, outputs, scratch].map(|it| Vec::from_iter(it.iter().map(|&n| n as u64)));
    let options = cuhold_record_options {
        flags: if durable { CUHOLD_RECORD_DURABLE } else { 0 },
        input_bytes: inputs.as_ptr(),
        input_count: inputs.len(),
        output_bytes: outputs.as_ptr(),
        output_count: outputs.len(),
        scratch_bytes: scratch.as_ptr(),
        scratch_count: scratch.len(),
        ..sized!(cuhold_record_options)
    };
    let mut recorder = cuhold_stream { id: 0 };
    // SAFETY: the options, their arrays and the output are locals.
    check(unsafe { cuhold_record_begin(cuhold_device { id: device.0 }, &options, &mut recorder) })?;
    Ok(Id(recorder.id))
}

#[napi(catch_unwind)]
pub fn end_recording(queue: u32, call_id: u32, recorder: Id) -> Result<()> {
    start_cancellable(queue, call_id, move || {
        let mut graph = cuhold_graph { id: 0 };
        // SAFETY: the output is a local.
        check(unsafe { cuhold_record_end(cuhold_stream { id: recorder.0 }, &mut graph) })?;
        Ok(Value::Handle(Id(graph.id)))
    })
}

/// Records a copy between a buffer and pinned memory: of `rows`, or else of `bytes`.
#[napi(catch_unwind)]
pub fn record_transfer(
    buffer: CopyEnd,
    pinned: Id,
    pinned_offset: f64,
    bytes: f64,
    rows: Option<Pitched>,
    upload: bool,
) -> Result<()> {
    let (recorder, offset) = (cuhold_stream { id: buffer.stream.0 }, buffer.offset as u64);
    let (buffer, pinned) = (cuhold_buffer { id: buffer.buffer.0 }, cuhold_pinned { id: pinned.0 });
    let plain = if upload { cuhold_upload_pinned } else { cuhold_download_pinned };
    let pitched = if upload { cuhold_upload_pinned_pitched } else { cuhold_download_pinned_pitched };
    Ok(check(match rows {
        None => plain(recorder, buffer, offset, pinned, pinned_offset as u64, bytes as u64),
        // SAFETY: the rows are a local.
        Some(rows) => unsafe { pitched(recorder, buffer, offset, pinned, pinned_offset as u64, &rows.into()) },
    })?)
}

/// False if the stream has no room.
#[cfg_attr(feature = "types", napi)]
pub fn launch_graph(packed: Packed<'_>) -> Result<bool> {
    at_once(call(cuhold_graph_launch, packed))
}

/// Throws if `launch_graph` would.
#[napi(catch_unwind)]
pub fn check_graph(packed: Packed<'_>) -> Result<()> {
    Ok(check(call(cuhold_graph_check, packed))?)
}

#[napi(catch_unwind)]
pub fn check_graph_element(graph: Id, buffer: Id, element: u32) -> Result<()> {
    Ok(check(cuhold_graph_check_element(cuhold_graph { id: graph.0 }, cuhold_buffer { id: buffer.0 }, element))?)
}

fn call(entry: Entry, packed: Packed<'_>) -> cuhold_status {
    let mut reader = Reader::new(packed);
    let stream = cuhold_stream { id: reader.word() };
    let graph = cuhold_graph { id: reader.word() };
    // SAFETY: the `count` arguments are initialised locals, and the reader has what those point to.
    reader.with_arguments(|args, count| unsafe { entry(stream, graph, args, count) })
}
