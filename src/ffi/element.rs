//! Saying what a buffer holds, so that it is refused for a pointer to something else.

use super::argument::cuhold_arg;
use super::boundary::{boundary, read_element};
use super::handles::{cuhold_buffer, cuhold_job};
use super::status::cuhold_status;
use crate::model::argument::{Argument, Pointer, Target};
use crate::model::error::fail;
use crate::pool::calls::job;
use crate::runtime::ops::kernel;

/// What an array holds. This one is for bytes or a mixture, and suits every pointer. Of the others, integers of one
/// size suit each other, and U16 suits the floats of 2 bytes.
pub const CUHOLD_ELEMENT_ANY: u32 = 0;
pub const CUHOLD_ELEMENT_I16: u32 = 1;
pub const CUHOLD_ELEMENT_U16: u32 = 2;
pub const CUHOLD_ELEMENT_I32: u32 = 3;
pub const CUHOLD_ELEMENT_U32: u32 = 4;
pub const CUHOLD_ELEMENT_I64: u32 = 5;
pub const CUHOLD_ELEMENT_U64: u32 = 6;
pub const CUHOLD_ELEMENT_F16: u32 = 7;
pub const CUHOLD_ELEMENT_BF16: u32 = 8;
pub const CUHOLD_ELEMENT_F32: u32 = 9;
pub const CUHOLD_ELEMENT_F64: u32 = 10;

/// Says which CUHOLD_ELEMENT_* type the buffer holds, until the next upload, copy or fill into it. Meanwhile
/// cuhold_arg_buffer is refused for a pointer to another type. Never waits.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_buffer_set_element(buffer: cuhold_buffer, element: u32) -> cuhold_status {
    boundary("cuhold_buffer_set_element", || kernel::set_element(buffer.id, read_element(element)?))
}

/// Gives INVALID_ARGUMENT if a step passes `buffer` for a pointer to another type than this CUHOLD_ELEMENT_*. `buffer`
/// is from cuhold_arg_input, _output, _scratch or _constant. Never waits.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_job_check_element(job: cuhold_job, buffer: cuhold_arg, element: u32) -> cuhold_status {
    boundary("cuhold_job_check_element", || {
        let Ok(Argument::Pointer(Pointer { target: Target::Job(role, index), .. })) = buffer.decode_plain() else {
            fail!(InvalidArgument, "buffer is not one of a job's");
        };
        job::check_element(job.id, role, index, read_element(element)?)
    })
}
