//! Describing a job. Everything is checked here, on the caller's thread.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::asset::Recipe;
use super::schedule::Schedule;
use super::{Handle, Lease, find, lease_of};
use crate::model::argument::{Arguments, Gap, Role, Target, lay_out};
use crate::model::device::DeviceInfo;
use crate::model::element::Element;
use crate::model::error::{Error, Result, error, fail};
use crate::model::id::Kind;
use crate::model::parameter::Parameter;
use crate::model::shape::Shape;
use crate::model::signature::Kernel;
use crate::model::uses::Use;
use crate::os::lock;
use crate::runtime::module;

pub const MAX_STEPS: usize = 256;
/// Of each role, and of scalars.
pub const MAX_INDEXES: usize = 256;
/// The parameters of all the steps, which go into a stream's queue as one command.
const MAX_PARAMETER_BYTES: usize = 64 << 10;

/// Aligned, to keep it off the cache line of its `Arc`'s count, which every run changes.
#[repr(align(64))]
pub struct Job {
    pub(super) lease: Arc<Lease>,
    /// No other job of the pool has it.
    pub(super) serial: u64,
    pub(super) steps: Vec<Step>,
    /// How many inputs, outputs and scratch buffers a run has.
    pub(super) counts: [usize; 3],
    /// For each scalar, the steps that take it and at which offset.
    pub(super) scalars: Vec<Vec<(usize, usize)>>,
    /// Each pointer to a known type: its buffer, that type, its step and its offset.
    typed: Vec<((Role, u32), Element, usize, usize)>,
    /// The limits of one of the members.
    pub(super) device: DeviceInfo,
    /// Its runs may go in batches.
    pub(super) is_brief: AtomicBool,
}

pub(super) struct Step {
    /// The asset's number.
    pub module: u32,
    pub kernel: Kernel,
    pub shape: Shape,
    pub parameters: Vec<u8>,
    /// What a run fills in, at each offset.
    pub gaps: Vec<(usize, Blank)>,
}

#[derive(Clone, Copy)]
pub(super) enum Blank {
    Buffer(Role, usize),
    Constant(u32),
    Scalar(usize),
}

/// `==` gives an empty vector's dangling pointer to `memcmp`, which with AVX-512 then takes about 150 ns.
pub(super) fn same<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}

pub(super) fn in_step(index: usize) -> impl Fn(Error) -> Error {
    move |error| error.after(format_args!("in the step at index {index}, "))
}

/// Each step is a kernel's name, its shape and its arguments.
pub fn create<'a>(pool: u64, steps: impl Iterator<Item = Result<(String, Shape, impl Arguments<'a>)>>) -> Result<u64> {
    let lease = lease_of(pool)?;
    let schedule = lease.0.lock();
    schedule.check()?;
    let device = schedule.seats.iter().find_map(|seat| seat.info.clone()).unwrap_or_default();
    let serial = lease.0.instance.ids.serial()?;
    let (counts, scalars, typed, is_brief) = Default::default();
    let mut job = Job { lease: lease.clone(), serial, steps: Vec::new(), counts, scalars, typed, device, is_brief };
    for (index, step) in steps.enumerate() {
        step.and_then(|(name, shape, arguments)| job.add(&schedule, &name, shape, arguments))
            .map_err(in_step(index))?;
    }
    drop(schedule);
    let bytes: usize = job.steps.iter().map(|step| step.parameters.len()).sum();
    if job.steps.is_empty() || bytes > MAX_PARAMETER_BYTES {
        let (steps, limit) = (job.steps.len(), MAX_PARAMETER_BYTES);
        fail!(
            InvalidArgument,
            "a job needs a step, and at most {limit} bytes of parameters; it has {steps} and {bytes}"
        );
    }
    lease.0.insert(Handle::Job(Arc::new(job)))
}

pub fn parameter(pool: u64, name: &str, index: usize) -> Result<Parameter> {
    let (_, kernel) = find_kernel(&lease_of(pool)?.0.lock(), name)?;
    module::parameter_of(&kernel, index)
}

pub fn parameter_name(pool: u64, name: &str, index: usize) -> Result<Arc<str>> {
    let (_, kernel) = find_kernel(&lease_of(pool)?.0.lock(), name)?;
    module::name_of(&kernel, index)
}

/// The kernel in the latest module that has one of this name, and that module's number.
fn find_kernel(schedule: &Schedule, name: &str) -> Result<(u32, Kernel)> {
    let accepted = schedule.assets.iter().rev().filter(|(_, asset)| *lock(&asset.verdict) == Some(Ok(())));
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
        let (mut parameters, mut gaps) = (Vec::new(), Vec::new());
        lay_out(&kernel, arguments, &mut parameters, |gap, offset| {
            gaps.push((offset, self.blank(schedule, gap, &kernel, offset)?));
            Ok(0)
        })?;
        self.steps.push(Step { module, kernel, shape, parameters, gaps });
        Ok(())
    }

    fn blank(&mut self, schedule: &Schedule, gap: Gap, kernel: &Kernel, offset: usize) -> Result<Blank> {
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
                Some(asset) if matches!(asset.recipe, Recipe::Constant(_)) && *lock(&asset.verdict) == Some(Ok(())) => {
                    Ok(Blank::Constant(number))
                }
                _ => fail!(InvalidArgument, "the pool has no constant with the index {number}"),
            },
            Gap::Pointer(Target::Job(_, index), ..) | Gap::Scalar(index) if index as usize >= MAX_INDEXES => {
                fail!(InvalidArgument, "its index is {index}, but a job may have {MAX_INDEXES} of each kind")
            }
            Gap::Pointer(Target::Job(role, index), ..) => {
                self.counts[role as usize] = self.counts[role as usize].max(index as usize + 1);
                Ok(Blank::Buffer(role, index as usize))
            }
            Gap::Scalar(index) => {
                self.scalars.resize(self.scalars.len().max(index as usize + 1), Vec::new());
                let uses = &mut self.scalars[index as usize];
                if let Some(&(step, at)) = uses.first() {
                    let first = Use::new(self.steps.get(step).map_or(kernel, |step| &step.kernel), at);
                    Use::new(kernel, offset).check_shared(first, index)?;
                }
                uses.push((self.steps.len(), offset));
                Ok(Blank::Scalar(index as usize))
            }
        }
    }
}

pub(super) fn job_of(id: u64) -> Result<Arc<Job>> {
    find(id, Kind::Job, |handle| if let Handle::Job(job) = handle { Some(job.clone()) } else { None })
}

/// Checks what one of a job's buffers holds against each pointer that it is passed for.
pub fn check_element(id: u64, role: Role, index: u32, holds: Element) -> Result<()> {
    let job = job_of(id)?;
    job.typed.iter().filter(|pointer| pointer.0 == (role, index)).try_for_each(|&(_, wanted, step, at)| {
        Use::new(&job.steps[step].kernel, at).check_buffer((role, index), holds, wanted).map_err(in_step(step))
    })
}
