//! Describing a job. Everything is checked here, on the caller's thread.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::argument::layout::lay_out;
use crate::model::argument::uses::Use;
use crate::model::argument::{Arguments, Gap, Role, Target};
use crate::model::error::{Result, error, fail};
use crate::model::id::Kind;
use crate::model::kernel::Kernel;
use crate::model::kernel::element::Element;
use crate::model::kernel::parameter::Parameter;
use crate::model::kernel::shape::Shape;
use crate::pool::data::asset::Recipe;
use crate::pool::data::job::{Job, Placeholder, Step, in_step};
use crate::pool::schedule::Schedule;
use crate::pool::state::OpenPool;
use crate::runtime::ops::{extension, module};

pub const MAX_STEPS: usize = 256;
/// Of each role, and of scalars.
pub const MAX_INDEXES: usize = 256;
/// The parameters of all the steps, which go into a stream's queue as one command.
const MAX_PARAMETER_BYTES: usize = 64 << 10;

/// What a job's handle stands for.
#[derive(Clone)]
pub struct JobHandle {
    pub pool: Arc<OpenPool>,
    pub job: Arc<Job>,
}

impl JobHandle {
    pub fn of(id: u64) -> Result<Self> {
        extension::look(id, Kind::Job, Self::clone)
    }
}

/// Each step is a kernel's name, its shape and its arguments.
pub fn create<'a>(pool: u64, steps: impl Iterator<Item = Result<(String, Shape, impl Arguments<'a>)>>) -> Result<u64> {
    let pool = OpenPool::of(pool)?;
    let schedule = pool.lock();
    schedule.check()?;
    let device = schedule.members.iter().find_map(|member| member.info.clone()).unwrap_or_default();
    static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
    let serial = NEXT_SERIAL.fetch_add(1, Relaxed);
    let mut job = Job {
        serial,
        steps: Vec::new(),
        counts: Default::default(),
        scalars: Default::default(),
        typed: Default::default(),
        device,
        is_brief: Default::default(),
    };
    for (index, step) in steps.enumerate() {
        step.and_then(|(name, shape, arguments)| job.add(&schedule, &name, shape, arguments))
            .map_err(in_step(index))?;
    }
    drop(schedule);
    let bytes: usize = job.steps.iter().map(|step| step.parameters.len()).sum();
    if job.steps.is_empty() || bytes > MAX_PARAMETER_BYTES {
        let steps = job.steps.len();
        let limit = MAX_PARAMETER_BYTES;
        fail!(
            InvalidArgument,
            "a job needs a step, and at most {limit} bytes of parameters; it has {steps} and {bytes}"
        );
    }
    extension::insert(pool.owner, Kind::Job, JobHandle { pool, job: Arc::new(job) })
}

pub fn parameter(pool: u64, name: &str, index: usize) -> Result<Parameter> {
    let (_, kernel) = find_kernel(&OpenPool::of(pool)?.lock(), name)?;
    module::parameter_of(&kernel, index)
}

pub fn parameter_name(pool: u64, name: &str, index: usize) -> Result<Arc<str>> {
    let (_, kernel) = find_kernel(&OpenPool::of(pool)?.lock(), name)?;
    module::name_of(&kernel, index)
}

/// The kernel in the latest module that has one of this name, and that module's number.
fn find_kernel(schedule: &Schedule, name: &str) -> Result<(u32, Kernel)> {
    let accepted = schedule.assets.iter().rev().filter(|(_, asset)| asset.is_accepted());
    let all: Vec<_> = accepted.filter_map(|(&number, asset)| Some((number, asset.kernels.get()?))).collect();
    let named =
        all.iter().find_map(|(number, kernels)| Some((*number, kernels.iter().find(|k| k.name == name)?.clone())));
    named.ok_or_else(|| {
        let kernels: Vec<Kernel> = all.iter().flat_map(|(_, kernels)| kernels.iter().cloned()).collect();
        error!(InvalidArgument, "the pool has no kernel named {name:?}; {}", module::offer(&kernels, name))
    })
}

impl Job {
    fn add<'a>(&mut self, schedule: &Schedule, name: &str, shape: Shape, arguments: impl Arguments<'a>) -> Result<()> {
        let (module, kernel) = find_kernel(schedule, name)?;
        shape.check(&kernel, &self.device)?;
        let mut parameters = Vec::new();
        let mut gaps = Vec::new();
        lay_out(&kernel, arguments, &mut parameters, |gap, offset| {
            gaps.push((offset, self.placeholder(schedule, gap, &kernel, offset)?));
            Ok(0)
        })?;
        self.steps.push(Step { module, kernel, shape, parameters, gaps });
        Ok(())
    }

    /// Notes that a run is to fill in the parameter at `offset` of the step that is being added.
    fn placeholder(&mut self, schedule: &Schedule, gap: Gap, kernel: &Kernel, offset: usize) -> Result<Placeholder> {
        if let Gap::Pointer(Target::Job(role, index), _, wanted) = gap {
            self.typed.push(((role, index), wanted, self.steps.len(), offset));
        }
        match gap {
            Gap::Pointer(Target::Buffer { .. }, ..) => {
                fail!(
                    InvalidArgument,
                    "a device's buffer does not survive a restart; use cuhold_pool_constant or an input"
                )
            }
            Gap::Pointer(Target::Job(Role::Constant, number), ..) => match schedule.assets.get(&number) {
                Some(asset) if matches!(asset.recipe, Recipe::Constant(_)) && asset.is_accepted() => {
                    Ok(Placeholder::Constant(number))
                }
                _ => fail!(InvalidArgument, "the pool has no constant with the index {number}"),
            },
            Gap::Pointer(Target::Job(_, index), ..) | Gap::Scalar(index) if index as usize >= MAX_INDEXES => {
                fail!(InvalidArgument, "its index is {index}, but a job may have {MAX_INDEXES} of each kind")
            }
            Gap::Pointer(Target::Job(role, index), ..) => {
                self.counts[role as usize] = self.counts[role as usize].max(index as usize + 1);
                Ok(Placeholder::Buffer(role, index as usize))
            }
            Gap::Scalar(index) => {
                self.scalars.resize(self.scalars.len().max(index as usize + 1), Vec::new());
                let uses = &mut self.scalars[index as usize];
                if let Some(&(step, at)) = uses.first() {
                    let first = Use::new(self.steps.get(step).map_or(kernel, |step| &step.kernel), at);
                    Use::new(kernel, offset).check_shared(first, index)?;
                }
                uses.push((self.steps.len(), offset));
                Ok(Placeholder::Scalar(index as usize))
            }
        }
    }
}

/// Checks what one of a job's buffers holds against each pointer that it is passed for.
pub fn check_element(id: u64, role: Role, index: u32, holds: Element) -> Result<()> {
    let job = JobHandle::of(id)?.job;
    job.typed.iter().filter(|pointer| pointer.0 == (role, index)).try_for_each(|&(_, wanted, step, at)| {
        Use::new(&job.steps[step].kernel, at).check_buffer((role, index), holds, wanted).map_err(in_step(step))
    })
}
