//! Turning a run into launches and calls: its job's steps, between two launches that move its data across the bus.

use super::loaded::{Installed, Loaded, missing};
use crate::model::error::Result;
use crate::model::kernel::parameter::Access;
use crate::model::kernel::shape::Shape;
use crate::model::work::append;
use crate::model::work::command::{Command, Launch, Purpose};
use crate::pool::data::job::{Placeholder, Step, same};
use crate::pool::data::run::Run;
use crate::runtime::ops::function::{Call, Origin};

/// What one thread of the copy kernel moves at a time, and the most threads that it has.
const UNIT: u64 = 16;
const BLOCK: u64 = 256;
const MAX_BLOCKS: u64 = 1024;

/// The launches of the latest run in one place, and what they were made from. Often the next run differs only in its
/// inputs.
#[derive(Default)]
pub struct Plan {
    /// The job's serial number, or 0 if there are none; the two addresses; and the assets' revision.
    key: [u64; 4],
    spans: Vec<(u64, u64)>,
    scalars: (Vec<u8>, Vec<usize>),
    grids: Vec<[u32; 3]>,
    /// With the calls of functions that may be captured, if it `has_functions`.
    pub launches: Vec<u8>,
    pub has_functions: bool,
    /// The other calls, each with the length of the launches that come before it.
    pub calls: Vec<(usize, Call)>,
}

impl Plan {
    /// For a run whose buffers start at `device`, and whose pinned copy of them at `host`.
    pub fn update(&mut self, run: &Run, loaded: &mut Loaded, device: u64, host: u64) -> Result<&Self> {
        let key = [run.job.serial, device, host, loaded.revision];
        let is_alike = self.key == key && same(&self.spans, &run.layout.spans) && same(&self.grids, &run.grids);
        if !(is_alike && same(&self.scalars.0, &run.scalars.0) && same(&self.scalars.1, &run.scalars.1)) {
            self.key = [0; 4];
            loaded.write(self, run, device, host)?;
            self.key = key;
            run.layout.spans[..].clone_into(&mut self.spans);
            self.scalars.0.clone_from(&run.scalars.0);
            self.scalars.1.clone_from(&run.scalars.1);
            self.grids.clone_from(&run.grids);
        }
        Ok(self)
    }
}

/// A run, and the address at which its buffers start.
type Placed<'a> = (&'a Run, u64);

impl Loaded {
    fn write(&mut self, plan: &mut Plan, run: &Run, device: u64, host: u64) -> Result<()> {
        let Plan { launches, has_functions, calls, .. } = plan;
        let layout = &*run.layout;
        let [_, outputs, scratch] = layout.start;
        let mut parameters = std::mem::take(&mut self.parameters);
        launches.clear();
        calls.clear();
        *has_functions = false;
        self.append_copy(launches, device, host, outputs, layout.bytes);
        for (index, step) in run.job.steps.iter().enumerate() {
            let Installed::Module { kernels, .. } = self.get(step.module)? else {
                let call = self.call(step, Some((run, device)))?;
                if call.library.may_capture(call.index) {
                    append(launches, &Command::Function(call.invocation(Purpose::Step { since: u64::MAX })));
                    *has_functions = true;
                } else {
                    calls.push((launches.len(), call));
                }
                continue;
            };
            self.fill(step, Some((run, device)), &mut parameters)?;
            let found = kernels.binary_search_by(|kernel| kernel.name.cmp(&step.kernel.name)).map_err(|_| missing())?;
            let shape = Shape { grid: run.grids.get(index).copied().unwrap_or(step.shape.grid), ..step.shape };
            Launch { function: kernels[found].function, shape, parameters: &parameters }.append_to(launches);
        }
        self.append_copy(launches, host + outputs, device + outputs, scratch - outputs, scratch - outputs);
        self.parameters = parameters;
        Ok(())
    }

    /// For a step that is a function. With no run, it makes an object, which needs the constants that it is given.
    pub fn call(&self, step: &Step, run: Option<Placed<'_>>) -> Result<Call> {
        let &Installed::Library { id: code, ref library } = self.get(step.module)? else { return Err(missing()) };
        let mut parameters = Vec::new();
        self.fill(step, run, &mut parameters)?;
        let (mut named, mut places) = (Vec::new(), Vec::new());
        for &(at, placeholder) in &step.gaps {
            let (number, access, offset) = match placeholder {
                Placeholder::Object(number, access) => (number, access, 0),
                Placeholder::Constant(number, offset) if run.is_none() => (number, Access::Read, offset),
                _ => continue,
            };
            named.push((self.get(number)?.id(), access));
            places.push((at, offset));
        }
        Ok(Call {
            library: library.clone(),
            index: library.find(&step.kernel.name).ok_or_else(missing)?,
            argument_count: step.argument_count,
            parameters,
            pointers: Vec::new(),
            named,
            durable: run.is_none().then_some(Origin { code, places }),
        })
    }

    /// Replaces `to` with the step's parameters.
    fn fill(&self, step: &Step, run: Option<Placed<'_>>, to: &mut Vec<u8>) -> Result<()> {
        step.parameters.clone_into(to);
        let mut put = |at: usize, bytes: &[u8]| to[at..at + bytes.len()].copy_from_slice(bytes);
        for &(at, placeholder) in &step.gaps {
            let (address, bytes) = match (placeholder, run) {
                (Placeholder::Buffer(role, index), Some((Run { layout, .. }, device))) => {
                    let (offset, bytes) = layout.spans[layout.first[role as usize] + index];
                    (device + offset, bytes)
                }
                (Placeholder::Scalar(index), Some((Run { scalars: (scalars, bounds), .. }, _))) => {
                    put(at, &scalars[bounds[index]..bounds[index + 1]]);
                    continue;
                }
                (Placeholder::Constant(number, offset), _) => match *self.get(number)? {
                    Installed::Constant { address, bytes, .. } => (address + offset, bytes - offset),
                    _ => return Err(missing()),
                },
                (Placeholder::Object(number, _), _) => match *self.get(number)? {
                    Installed::Object { number, .. } => (number, 0),
                    _ => return Err(missing()),
                },
                (_, None) => return Err(missing()),
            };
            put(at, &address.to_le_bytes());
            if let Some(at) = step.kernel.extent_for(at) {
                put(at, &bytes.to_le_bytes());
            }
        }
        Ok(())
    }

    /// Adds a launch that copies `copied` bytes, and zeroes the rest of `total`. What is in place is left alone.
    fn append_copy(&self, launches: &mut Vec<u8>, to: u64, from: u64, copied: u64, total: u64) {
        if to == from && copied > 0 {
            return self.append_copy(launches, to + copied, to + copied, 0, total - copied);
        }
        let blocks = (total / UNIT).div_ceil(BLOCK).clamp(1, MAX_BLOCKS) as u32;
        let shape = Shape { grid: [blocks, 1, 1], block: [BLOCK as u32, 1, 1], ..Shape::default() };
        let parameters = [to, from, copied / UNIT, total / UNIT].map(u64::to_le_bytes);
        Launch { function: self.copy_kernel, shape, parameters: parameters.as_flattened() }.append_to(launches);
    }
}
