//! Jobs whose grids and sizes follow from their runs' scalars.

use std::ffi::c_char;

use super::boundary::{boundary, input_array, input_text};
use super::handles::{cuhold_job, cuhold_pool};
use super::job::{create_job, cuhold_step};
use super::status::cuhold_status;
use crate::model::argument::Role;
use crate::model::error::{Result, fail};
use crate::pool::calls::formulas::Subject;
use crate::pool::calls::job::{MAX_INDEXES, MAX_STEPS};

/// The scalar with that index. Those that have formulas come last, and a run gives only the others.
pub const CUHOLD_OF_SCALAR: u32 = 1;
/// The bytes that the input with that index must have.
pub const CUHOLD_OF_INPUT: u32 = 2;
/// The same for an output.
pub const CUHOLD_OF_OUTPUT: u32 = 3;
/// The same for a scratch buffer. If they all have formulas, a run may leave them out.
pub const CUHOLD_OF_SCRATCH: u32 = 4;
/// The x of the grid of the step with that index, in place of that in its `config`.
pub const CUHOLD_OF_GRID_X: u32 = 5;
/// The same for y.
pub const CUHOLD_OF_GRID_Y: u32 = 6;
/// The same for z.
pub const CUHOLD_OF_GRID_Z: u32 = 7;

/// Something that a job works out for each run.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_formula {
    /// One of CUHOLD_OF_*.
    pub of: u32,
    pub index: u32,
    /// Such as "ceil(scalar(0) / 256)". It may have integers, `scalar(i)`, `input(i)` for an input's size in bytes,
    /// `+`, `-`, `*`, brackets, `ceil(a / b)`, `floor(a / b)`, `min(a, b)` and `max(a, b)`.
    pub text: *const c_char,
}

fn subject(formula: &cuhold_formula) -> Result<Subject> {
    let index = formula.index as usize;
    Ok(match formula.of {
        CUHOLD_OF_SCALAR => Subject::Scalar(index),
        CUHOLD_OF_INPUT => Subject::Size(Role::Input, index),
        CUHOLD_OF_OUTPUT => Subject::Size(Role::Output, index),
        CUHOLD_OF_SCRATCH => Subject::Size(Role::Scratch, index),
        of @ CUHOLD_OF_GRID_X..=CUHOLD_OF_GRID_Z => Subject::Grid(index, (of - CUHOLD_OF_GRID_X) as usize),
        of => fail!(InvalidArgument, "a formula's `of` is {of}, which is not one of CUHOLD_OF_*"),
    })
}

/// cuhold_job_create, for a job whose grids, sizes or scalars follow from the rest of each run. A run of it cannot give
/// grids, and is refused if a size differs from its formula's. `formulas` may be NULL when `formula_count` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_job_create_with_formulas(
    pool: cuhold_pool,
    steps: *const cuhold_step,
    count: usize,
    formulas: *const cuhold_formula,
    formula_count: usize,
    out: *mut cuhold_job,
) -> cuhold_status {
    boundary("cuhold_job_create_with_formulas", || {
        // SAFETY: each pointer is NULL or valid, and each text ends with a NUL, as the header requires.
        unsafe {
            let read = |it: &cuhold_formula| Ok((subject(it)?, input_text(it.text, "text")?.to_string_lossy()));
            let most = 4 * MAX_INDEXES + 3 * MAX_STEPS;
            let formulas =
                input_array(formulas, formula_count, most, "formulas").and_then(|all| all.iter().map(read).collect());
            create_job(pool, steps, count, formulas, out)
        }
    })
}
