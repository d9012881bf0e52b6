//! Checking a new job's formulas against its steps.

use std::borrow::Cow;

use crate::model::argument::Role;
use crate::model::error::{Result, fail};
use crate::model::formula::{Formula, Variable};
use crate::model::kernel::Kernel;
use crate::model::kernel::shape::Shape;
use crate::pool::data::formulas::Formulas;
pub use crate::pool::data::formulas::Subject;
use crate::pool::data::job::{Job, MAX_INDEXES};

pub(super) fn parse(given: &[(Subject, Cow<'_, str>)]) -> Result<Formulas> {
    let mut formulas = Formulas::new();
    for &(subject, ref text) in given {
        let formula = Formula::parse(text).map_err(|why| why.after(format_args!("for {subject}, ")))?;
        if formulas.insert(subject, formula).is_some() {
            fail!(InvalidArgument, "there are two formulas for {subject}");
        }
    }
    Ok(formulas)
}

/// Puts the least size that could be valid on each axis of a step's grid that has a formula.
pub(super) fn stand_in(formulas: &Formulas, step: usize, kernel: &Kernel, mut shape: Shape) -> Shape {
    let least = shape.cluster.or(kernel.required_cluster).unwrap_or([1; 3]);
    for axis in (0..3).filter(|&axis| formulas.contains_key(&Subject::Grid(step, axis))) {
        shape.grid[axis] = least[axis];
    }
    shape
}

/// A run must then give what the formulas use, even if no step does.
pub(super) fn add(job: &mut Job, formulas: Formulas) -> Result<()> {
    let first_derived = formulas.keys().next().and_then(|first| match *first {
        Subject::Scalar(index) => Some(index),
        _ => None,
    });
    for (&subject, formula) in &formulas {
        for variable in formula.variables() {
            let used = match variable {
                Variable::Scalar(index) => Subject::Scalar(index as usize),
                Variable::Input(index) => Subject::Size(Role::Input, index as usize),
            };
            if matches!(used, Subject::Scalar(_)) && used >= subject {
                fail!(InvalidArgument, "the formula for {subject} uses {used}, but may use only the scalars before it");
            }
            make_room(job, used)?;
        }
    }
    for &subject in formulas.keys() {
        let is_there = match subject {
            Subject::Scalar(_) => make_room(job, subject).map(|()| true)?,
            Subject::Size(role, index) => index < job.counts[role as usize],
            Subject::Grid(step, _) => job.steps.get(step).is_some_and(|step| !step.kernel.is_function),
        };
        if !is_there {
            fail!(InvalidArgument, "there is a formula for {subject}, but the job has no such thing");
        }
    }
    job.given_scalars = first_derived.unwrap_or(job.scalars.len());
    if let Some(index) = (job.given_scalars..job.scalars.len()).find(|&it| !formulas.contains_key(&Subject::Scalar(it)))
    {
        fail!(InvalidArgument, "scalar {index} needs a formula, since those that a run gives must come first");
    }
    job.formulas = formulas;
    Ok(())
}

fn make_room(job: &mut Job, subject: Subject) -> Result<()> {
    match subject {
        Subject::Scalar(index @ ..MAX_INDEXES) => job.scalars.resize(job.scalars.len().max(index + 1), Vec::new()),
        Subject::Size(role, index @ ..MAX_INDEXES) => {
            job.counts[role as usize] = job.counts[role as usize].max(index + 1)
        }
        _ => fail!(InvalidArgument, "a formula names {subject}, but a job may have {MAX_INDEXES} of each kind"),
    }
    Ok(())
}
