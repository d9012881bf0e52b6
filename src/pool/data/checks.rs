//! Checking a run against its job.

use std::sync::Arc;

use super::job::{Job, in_step};
use super::layout::{Layout, Sizes};
use crate::model::argument::Arguments;
use crate::model::argument::uses::{Use, put_scalar};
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

impl Job {
    pub fn check<'a>(&self, sizes: Sizes<'_>, grids: &[[u32; 3]], scalars: impl Arguments<'a>) -> Result<Checked> {
        self.check_grids(grids)?;
        Ok(Checked { layout: Arc::new(self.lay_out(sizes)?), scalars: self.pack(scalars)?, grids: grids.to_vec() })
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

    fn lay_out(&self, sizes: Sizes<'_>) -> Result<Layout> {
        for ((noun, count), sizes) in ["inputs", "outputs", "scratch buffers"].into_iter().zip(self.counts).zip(sizes) {
            if sizes.len() != count {
                fail!(InvalidArgument, "the job has {count} {noun}, but the run has {}", sizes.len());
            }
        }
        let layout = Layout::of(sizes);
        if layout.bytes > self.device.memory_bytes {
            fail!(OutOfMemory, "the run's buffers need more than the GPU's {}", Bytes(self.device.memory_bytes));
        }
        Ok(layout)
    }

    fn pack<'a>(&self, scalars: impl Arguments<'a>) -> Result<(Vec<u8>, Vec<usize>)> {
        if scalars.len() != self.scalars.len() {
            fail!(InvalidArgument, "the job has {} scalars, but the run has {}", self.scalars.len(), scalars.len());
        }
        let mut bytes = Vec::new();
        let mut bounds = Vec::from_iter((scalars.len() > 0).then_some(0));
        for (index, (scalar, uses)) in scalars.zip(&self.scalars).enumerate() {
            let uses = uses.iter().map(|&(step, at)| Use::new(&self.steps[step].kernel, at));
            put_scalar(scalar, uses, &mut bytes).map_err(|why| why.after(format_args!("scalar {index}")))?;
            bounds.push(bytes.len());
        }
        Ok((bytes, bounds))
    }
}
