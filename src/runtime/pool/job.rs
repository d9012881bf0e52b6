//! Describing a job, and making a run of it. Everything is checked here, on the caller's thread.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::asset::Recipe;
use super::schedule::Schedule;
use super::seat::Loss;
use super::ticket::{Claim, Ticket};
use super::variable::Values;
use super::{Handle, Lease, find, lease_of};
use crate::model::argument::{Arguments, Gap, Role, Target, lay_out};
use crate::model::device::DeviceInfo;
use crate::model::element::Element;
use crate::model::error::{Bytes, Error, Result, error, fail};
use crate::model::id::Kind;
use crate::model::parameter::Parameter;
use crate::model::room::reserve;
use crate::model::shape::Shape;
use crate::model::signature::Kernel;
use crate::model::uses::{Use, put_scalar};
use crate::os::lock;
use crate::os::streaming::{prefetch, prefetch_for_writing};
use crate::runtime::module;
use crate::runtime::wait::Deadline;

pub const MAX_STEPS: usize = 256;
/// Of each role, and of scalars.
pub const MAX_INDEXES: usize = 256;
/// The parameters of all the steps, which go into a stream's queue as one command.
const MAX_PARAMETER_BYTES: usize = 64 << 10;
/// As the driver aligns an allocation.
const ALIGNMENT: u64 = 256;

/// Aligned, to keep it off the cache line of its `Arc`'s count, which every run changes.
#[repr(align(64))]
pub struct Job {
    lease: Arc<Lease>,
    /// No other job of the pool has it.
    pub(super) serial: u64,
    pub(super) steps: Vec<Step>,
    /// How many inputs, outputs and scratch buffers a run has.
    counts: [usize; 3],
    /// For each scalar, the steps that take it and at which offset.
    scalars: Vec<Vec<(usize, usize)>>,
    /// Each pointer to a known type: its buffer, that type, its step and its offset.
    typed: Vec<((Role, u32), Element, usize, usize)>,
    /// The limits of one of the members.
    device: DeviceInfo,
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

/// Where a run's buffers lie in one allocation: inputs, then outputs, then scratch.
pub(super) struct Layout {
    /// Each buffer's offset and size.
    pub spans: Vec<(u64, u64)>,
    /// The index in `spans`, and the offset, at which each role starts.
    pub first: [usize; 3],
    pub start: [u64; 3],
    pub bytes: u64,
}

pub struct Run {
    pub(super) number: u64,
    pub(super) job: Arc<Job>,
    pub(super) ticket: Arc<Ticket>,
    pub(super) layout: Arc<Layout>,
    /// As they lie in the layout.
    pub(super) inputs: Vec<u8>,
    /// The scalars' bytes, and where each one starts and ends.
    pub(super) scalars: (Vec<u8>, Vec<usize>),
    /// One for each step, or none.
    pub(super) grids: Vec<[u32; 3]>,
    /// The pool's variables when it was submitted.
    pub(super) values: Arc<Values>,
    /// The bytes that it counts for in the queue.
    pub(super) charge: u64,
    pub(super) is_suspect: bool,
    /// It is in flight, and first in its batch.
    pub(super) leads: bool,
    /// The losses that interrupted it.
    pub(super) losses: Vec<Arc<Loss>>,
}

impl Run {
    pub(super) fn losses_alone(&self) -> usize {
        self.losses.iter().filter(|loss| loss.was_alone).count()
    }
}

/// `==` gives an empty vector's dangling pointer to `memcmp`, which with AVX-512 then takes about 150 ns.
pub(super) fn same<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}

pub struct Submission<'a, A> {
    pub inputs: &'a [&'a [u8]],
    pub output_bytes: &'a [u64],
    pub scratch_bytes: &'a [u64],
    pub scalars: A,
    pub grids: &'a [[u32; 3]],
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

    fn lay_out<A>(&self, given: &Submission<'_, A>) -> Result<Layout> {
        let mut layout = Layout { spans: Vec::new(), first: [0; 3], start: [0; 3], bytes: 0 };
        let inputs = &mut given.inputs.iter().map(|input| input.len() as u64);
        let roles: [(&str, &mut dyn ExactSizeIterator<Item = u64>); 3] = [
            ("inputs", inputs),
            ("outputs", &mut given.output_bytes.iter().copied()),
            ("scratch buffers", &mut given.scratch_bytes.iter().copied()),
        ];
        for (role, (noun, sizes)) in roles.into_iter().enumerate() {
            if sizes.len() != self.counts[role] {
                fail!(InvalidArgument, "the job has {} {noun}, but the run has {}", self.counts[role], sizes.len());
            }
            (layout.first[role], layout.start[role]) = (layout.spans.len(), layout.bytes);
            for bytes in sizes {
                if bytes > self.device.memory_bytes.saturating_sub(layout.bytes).min(1 << 60) {
                    fail!(
                        OutOfMemory,
                        "the run's buffers need more than the GPU's {}",
                        Bytes(self.device.memory_bytes)
                    );
                }
                layout.spans.push((layout.bytes, bytes));
                layout.bytes += bytes.next_multiple_of(ALIGNMENT);
            }
        }
        Ok(layout)
    }

    fn pack<'a>(&self, scalars: impl Arguments<'a>) -> Result<(Vec<u8>, Vec<usize>)> {
        if scalars.len() != self.scalars.len() {
            fail!(InvalidArgument, "the job has {} scalars, but the run has {}", self.scalars.len(), scalars.len());
        }
        let (mut bytes, mut bounds) = (Vec::new(), Vec::from_iter((scalars.len() > 0).then_some(0)));
        for (index, (scalar, uses)) in scalars.zip(&self.scalars).enumerate() {
            let uses = uses.iter().map(|&(step, at)| Use::new(&self.steps[step].kernel, at));
            put_scalar(scalar, uses, &mut bytes).map_err(|why| why.after(format_args!("scalar {index}")))?;
            bounds.push(bytes.len());
        }
        Ok((bytes, bounds))
    }
}

fn job_of(id: u64) -> Result<Arc<Job>> {
    find(id, Kind::Job, |handle| if let Handle::Job(job) = handle { Some(job.clone()) } else { None })
}

/// Checks what one of a job's buffers holds against each pointer that it is passed for.
pub fn check_element(id: u64, role: Role, index: u32, holds: Element) -> Result<()> {
    let job = job_of(id)?;
    job.typed.iter().filter(|pointer| pointer.0 == (role, index)).try_for_each(|&(_, wanted, step, at)| {
        Use::new(&job.steps[step].kernel, at).check_buffer((role, index), holds, wanted).map_err(in_step(step))
    })
}

pub fn submit<'a, A: Arguments<'a>>(id: u64, timeout_ms: u32, given: Submission<'a, A>) -> Result<u64> {
    given.inputs.iter().for_each(|input| prefetch(input.as_ptr(), input.len()));
    let job = job_of(id)?;
    let (lease, deadline) = (job.lease.clone(), Deadline::new(timeout_ms)?);
    if ![0, job.steps.len()].contains(&given.grids.len()) {
        fail!(InvalidArgument, "the job has {} steps, but the run has {} grids", job.steps.len(), given.grids.len());
    }
    for (index, (step, &grid)) in job.steps.iter().zip(given.grids).enumerate() {
        Shape { grid, ..step.shape }.check(&step.kernel, &job.device).map_err(in_step(index))?;
    }
    let layout = Arc::new(job.lay_out(&given)?);
    let (scalars, mut inputs) = (job.pack(given.scalars)?, Vec::new());
    reserve(&mut inputs, layout.start[Role::Output as usize])?;
    prefetch_for_writing(inputs.as_ptr(), inputs.capacity());
    for input in given.inputs {
        inputs.extend_from_slice(input);
        inputs.resize(inputs.len().next_multiple_of(ALIGNMENT as usize), 0);
    }

    let ticket = Arc::new(Ticket::new(lease.clone(), layout.clone()));
    let (grids, (number, charge, is_suspect, leads, losses)) = (given.grids.to_vec(), Default::default());
    let claimed = ticket.clone();
    let mut make = Some(move |values| Run {
        number,
        job,
        ticket,
        layout,
        inputs,
        scalars,
        grids,
        values,
        charge,
        is_suspect,
        leads,
        losses,
    });
    let mut run = None;
    let number = lease.0.wait(&deadline, "room in the pool's full queue", |schedule| {
        // A variable that is set while this call waits for room comes too late for the run.
        if let Some(make) = make.take() {
            run = Some(make(schedule.variables.current.clone()));
        }
        match schedule.check() {
            Ok(()) => run.take_if(|_| schedule.has_room()).map(|run| Ok(schedule.admit(run))),
            Err(error) => Some(Err(error)),
        }
    })?;
    lease.0.insert(Handle::Ticket(Claim { ticket: claimed, number }))
}
