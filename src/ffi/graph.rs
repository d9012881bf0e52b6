//! Graphs.

use super::argument::{arguments, cuhold_arg};
use super::boundary::{Growable, boundary, input_array, output, read_element};
use super::handles::{cuhold_buffer, cuhold_device, cuhold_graph, cuhold_stream};
use super::status::cuhold_status;
use crate::model::error::{Result, fail};
use crate::runtime::ops::record::{self, MAX_INDEXES};
use crate::runtime::ops::{Life, graph};

/// In a recording's flags: each restart makes the graph again. All that it uses must be durable, or else its own.
pub const CUHOLD_RECORD_DURABLE: u32 = 1;

/// A graph may have buffers of its own, which its calls name by cuhold_arg_input, _output and _scratch. Each launch
/// copies its inputs in, zeroes its outputs and scratch, and copies its outputs out. An array may be NULL when its
/// count is 0.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_record_options {
    pub struct_size: usize,
    /// CUHOLD_RECORD_DURABLE, or 0.
    pub flags: u32,
    /// Must be 0.
    pub reserved: u32,
    pub input_bytes: *const u64,
    pub input_count: usize,
    pub output_bytes: *const u64,
    pub output_count: usize,
    pub scratch_bytes: *const u64,
    pub scratch_count: usize,
}

/// Gives a recorder, which stands in for a stream. Never waits.
///
/// cuhold_launch, cuhold_function_launch, cuhold_fill, cuhold_copy and the pinned copies check what they are given, add
/// it to the recorder, and run nothing. Their arguments may be cuhold_arg_scalar. Any other call gives
/// INVALID_ARGUMENT. A call that is refused leaves the recorder as it was. cuhold_close gives the recording up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_record_begin(
    device: cuhold_device,
    options_or_null: *const cuhold_record_options,
    out: *mut cuhold_stream,
) -> cuhold_status {
    boundary("cuhold_record_begin", || {
        // SAFETY: each pointer, also in the options, is NULL or valid, as the header requires.
        let (out, (life, sizes)) = unsafe { (output(out, "out")?, read_options(options_or_null)?) };
        out.id = record::begin(device.id, life, sizes)?;
        Ok(())
    })
}

/// # Safety
/// Each pointer, also in the options, is NULL or valid.
unsafe fn read_options(options: *const cuhold_record_options) -> Result<(Life, [Vec<u64>; 3])> {
    if options.is_null() {
        return Ok((Life::UntilLoss, Default::default()));
    }
    // SAFETY: the caller's contract.
    unsafe {
        let options @ cuhold_record_options { flags, reserved, .. } = Growable::new(options, "options")?.read()?;
        if flags & !CUHOLD_RECORD_DURABLE != 0 || reserved != 0 {
            let allowed = "only CUHOLD_RECORD_DURABLE is defined";
            fail!(InvalidArgument, "the options have flags {flags:#x} and reserved {reserved}, but {allowed}");
        }
        let read = |sizes, count, name| input_array(sizes, count, MAX_INDEXES, name).map(<[u64]>::to_vec);
        let sizes = [
            read(options.input_bytes, options.input_count, "input_bytes")?,
            read(options.output_bytes, options.output_count, "output_bytes")?,
            read(options.scratch_bytes, options.scratch_count, "scratch_bytes")?,
        ];
        Ok((if flags == 0 { Life::UntilLoss } else { Life::Durable }, sizes))
    }
}

/// Makes a graph of the 1 to 8192 calls that were recorded, which keeps all that they use alive. It closes the
/// recorder, also if it fails. May wait, for a moment when no library's function is running.
///
/// Each function's host code runs here, and not at a launch, unless it takes a scalar. One that waits for the GPU or
/// allocates gives UNSUPPORTED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_record_end(recorder: cuhold_stream, out: *mut cuhold_graph) -> cuhold_status {
    boundary("cuhold_record_end", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = graph::end(recorder.id)?;
        Ok(())
    })
}

/// Queues a graph as cuhold_launch queues a kernel. It follows the graph's earlier launches on any stream, and whatever
/// its calls would. hang_timeout_ms applies to all of it.
///
/// `args` are a buffer or pinned memory for each of its inputs, then the same for each output, then its scalars.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_graph_launch(
    stream: cuhold_stream,
    graph: cuhold_graph,
    args: *const cuhold_arg,
    count: usize,
) -> cuhold_status {
    // SAFETY: NULL or valid, as the header requires.
    boundary("cuhold_graph_launch", || graph::launch(stream.id, graph.id, unsafe { arguments(args, count, "args") }?))
}

/// Makes the checks of cuhold_graph_launch and queues nothing, for a host that holds launches back. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_graph_check(
    stream: cuhold_stream,
    graph: cuhold_graph,
    args: *const cuhold_arg,
    count: usize,
) -> cuhold_status {
    // SAFETY: NULL or valid, as the header requires.
    boundary("cuhold_graph_check", || graph::check(stream.id, graph.id, unsafe { arguments(args, count, "args") }?))
}

/// Gives INVALID_ARGUMENT if the graph passes `buffer` for a pointer to another type than this CUHOLD_ELEMENT_*. A
/// launch checks that for the type given to cuhold_buffer_set_element. Never waits.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_graph_check_element(
    graph: cuhold_graph,
    buffer: cuhold_buffer,
    element: u32,
) -> cuhold_status {
    boundary("cuhold_graph_check_element", || graph::check_element(graph.id, buffer.id, read_element(element)?))
}
