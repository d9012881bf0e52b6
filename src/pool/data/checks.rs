//! Checking a run against its job.

use std::sync::Arc;

use super::formulas::{Known, Subject};
use super::job::{Job, in_step};
use super::layout::{Layout, Sizes};
use crate::model::argument::uses::{Use, put_scalar};
use crate::model::argument::value::Value;
use crate::model::argument::{Argument, Arguments, Given, Role};
use crate::model::error::{Bytes, Result, fail};
use crate::model::kernel::shape::Shape;

/// All of a run but its inputs.
pub struct Checked {
    pub layout: Arc<Layout>,
    /// The scalars' bytes, and where each one starts and ends.
    pub scalars: (Vec<u8>, Vec<usize>),
    /// One for each step, or none.
    pub grids: Vec<[u32; 3]>,
}

/// What a job's formulas give for one run.
#[derive(Default)]
struct Derived {
    scalars: Vec<Argument<'static>>,
    scratch_bytes: Vec<u64>,
    grids: Vec<[u32; 3]>,
}

impl Job {
    pub fn check<'a>(&self, sizes: Sizes<'_>, grids: &[[u32; 3]], scalars: impl Arguments<'a>) -> Result<Checked> {
        const SCRATCH: usize = Role::Scratch as usize;
        let has_formula = |index| self.formulas.contains_key(&Subject::Size(Role::Scratch, index));
        let derives_scratch = sizes[SCRATCH].is_empty() && (0..self.counts[SCRATCH]).all(has_formula);
        for (role, noun) in ["inputs", "outputs", "scratch buffers"].into_iter().enumerate() {
            if sizes[role].len() != self.counts[role] && !(role == SCRATCH && derives_scratch) {
                fail!(
                    InvalidArgument,
                    "the job has {} {noun}, but the run has {}",
                    self.counts[role],
                    sizes[role].len()
                );
            }
        }
        if scalars.len() != self.given_scalars {
            fail!(InvalidArgument, "the job has {} scalars, but the run has {}", self.given_scalars, scalars.len());
        }
        let mut derived = Derived::default();
        if self.formulas.is_empty() {
            derived.grids = grids.to_vec();
        } else if grids.is_empty() {
            derived = self.derive(sizes, scalars.clone())?;
        } else {
            fail!(InvalidArgument, "the job has formulas, and so a run cannot choose its grids");
        }
        let scratch_bytes = if derives_scratch { &derived.scratch_bytes } else { sizes[SCRATCH] };
        self.check_grids(&derived.grids)?;
        let layout = Arc::new(Layout::of([sizes[0], sizes[1], scratch_bytes]));
        if layout.bytes > self.device.memory_bytes {
            fail!(OutOfMemory, "the run's buffers need more than the GPU's {}", Bytes(self.device.memory_bytes));
        }
        let mut packed = (Vec::new(), Vec::from_iter((!self.scalars.is_empty()).then_some(0)));
        self.pack(scalars, &mut packed)?;
        self.pack(derived.scalars.iter(), &mut packed)?;
        Ok(Checked { layout, scalars: packed, grids: derived.grids })
    }

    /// Also checks the sizes that the run gives against their formulas.
    fn derive<'a>(&self, sizes: Sizes<'_>, scalars: impl Arguments<'a>) -> Result<Derived> {
        let scalars = scalars.map(|scalar| Known::integer(scalar.as_value())).collect();
        let mut known = Known { scalars, input_bytes: sizes[Role::Input as usize] };
        let mut derived = Derived { grids: self.steps.iter().map(|step| step.shape.grid).collect(), ..<_>::default() };
        for (&subject, formula) in &self.formulas {
            match subject {
                Subject::Scalar(_) => {
                    let value = known.value(subject, formula)?;
                    known.scalars.push(Some(value));
                    derived.scalars.push(Argument::Value(Value::plain(value)));
                }
                Subject::Size(role, index) => match (known.value(subject, formula)?, sizes[role as usize].get(index)) {
                    (bytes, None) => derived.scratch_bytes.push(bytes),
                    (bytes, Some(&given)) if bytes == given => {}
                    (bytes, Some(given)) => {
                        let text = &formula.text;
                        fail!(InvalidArgument, "{subject} has {given} bytes, but must have {bytes}, which is {text}");
                    }
                },
                Subject::Grid(step, axis) => derived.grids[step][axis] = known.value(subject, formula)?,
            }
        }
        Ok(derived)
    }

    fn check_grids(&self, grids: &[[u32; 3]]) -> Result<()> {
        if ![0, self.steps.len()].contains(&grids.len()) {
            fail!(InvalidArgument, "the job has {} steps, but the run has {} grids", self.steps.len(), grids.len());
        }
        let grids = self.steps.iter().zip(grids).enumerate();
        for (index, (step, &grid)) in grids.filter(|(_, (step, _))| !step.kernel.is_function) {
            Shape { grid, ..step.shape }.check(&step.kernel, &self.device).map_err(in_step(index))?;
        }
        Ok(())
    }

    /// Adds the next scalars.
    fn pack<'a>(&self, scalars: impl Arguments<'a>, (bytes, bounds): &mut (Vec<u8>, Vec<usize>)) -> Result<()> {
        for scalar in scalars {
            let index = bounds.len() - 1;
            let uses = self.scalars[index].iter().map(|&(step, at)| Use::new(&self.steps[step].kernel, at));
            put_scalar(scalar, uses, bytes).map_err(|why| why.after(format_args!("scalar {index}")))?;
            bounds.push(bytes.len());
        }
        Ok(())
    }
}
