//! What one batch in flight needs on a member: a stream, and memory on both sides of the bus.

use super::area::{Area, HostArea, Spares};
use super::flight::{self, Copies, Flight};
use super::loaded::Loaded;
use super::pins::Pins;
use super::plan::Plan;
use crate::model::allocation::reserve;
use crate::model::argument::Role;
use crate::model::error::{Error, Result, Status};
use crate::model::work::command::{Command, Mark, Replay, is_pageable};
use crate::os::clock::Time;
use crate::pool::data::cargo::Cargo;
use crate::pool::data::run::Run;
use crate::pool::data::staging::Outputs;
use crate::pool::schedule::batch::{self, Batch};
use crate::runtime::ops::function::{self, Manner};
use crate::runtime::ops::memory;
use crate::runtime::ops::sequence::Sequencer;

const MAX_WASTEFUL_LOOKS: u32 = 4;

pub type Finished = (Run, Result<Outputs>);

pub struct Workspace {
    stream: Sequencer,
    /// It takes only large runs, and so needs no memory on the host; or else only small ones.
    pub is_for_large_runs: bool,
    device: Option<Area>,
    host: Option<HostArea>,
    /// The most bytes that a batch has needed since the last look, and how many looks in a row have found that little.
    most_needed: u64,
    wasteful_looks: u32,
    pub flight: Option<Flight>,
    /// One for each place in a batch.
    plans: [Plan; batch::MAX_RUNS],
    /// Kept for its capacity.
    launches: Vec<u8>,
}

/// Bytes on the GPU, and on the host. On both, the runs lie one after another; the last one's scratch is not on the
/// host.
pub fn needs(batch: &Batch) -> (u64, u64) {
    let layout = &batch[0].layout;
    let last = (batch.len() as u64 - 1) * layout.bytes;
    (last + layout.bytes, last + layout.start[Role::Scratch as usize])
}

impl Workspace {
    pub fn new(device: u64, is_for_large_runs: bool) -> Result<Self> {
        Ok(Self {
            stream: Sequencer::new(device, is_for_large_runs)?,
            is_for_large_runs,
            device: None,
            host: None,
            most_needed: 0,
            wasteful_looks: 0,
            flight: None,
            plans: Default::default(),
            launches: Vec::new(),
        })
    }

    pub fn is_free(&self) -> bool {
        self.flight.is_none()
    }

    pub fn bytes(&self) -> u64 {
        self.device.as_ref().map_or(0, |area| area.bytes)
    }

    pub fn fits(&self, batch: &Batch) -> bool {
        let (bytes, shared) = needs(batch);
        let has_host = self.is_for_large_runs || self.host.as_ref().is_some_and(|host| host.area.bytes >= shared);
        self.bytes() >= bytes && has_host && !self.is_wasteful()
    }

    /// Whether its memory is more than the least that a workspace has.
    pub fn is_large(&self) -> bool {
        self.bytes() > batch::MAX_BYTES
    }

    /// Whether its memory has lately been far more than its runs needed.
    pub fn is_wasteful(&self) -> bool {
        self.wasteful_looks >= MAX_WASTEFUL_LOOKS
    }

    /// Notes how much of its memory it has needed since the last look.
    pub fn look(&mut self) {
        let in_flight = self.flight.as_ref().map_or(0, |flight| needs(&flight.batch).0);
        let is_wasting = self.is_large() && std::mem::replace(&mut self.most_needed, in_flight) < self.bytes() / 4;
        self.wasteful_looks = if is_wasting { self.wasteful_looks + 1 } else { 0 };
    }

    /// For a free workspace.
    pub fn free_memory(&mut self, spares: &mut Spares) {
        spares.keep(self.host.take());
        self.device = None;
        self.wasteful_looks = 0;
    }

    /// For a free workspace.
    pub fn make_room(&mut self, device: u64, (bytes, shared): (u64, u64), spares: &mut Spares) -> Result<()> {
        self.free_memory(spares);
        self.device = Some(Area::on_device(device, bytes)?);
        self.host = (!self.is_for_large_runs).then(|| spares.take(device, shared)).transpose()?;
        Ok(())
    }

    /// When its batch started, if it has one.
    pub fn started(&self) -> Option<Time> {
        self.flight.as_ref().map(|flight| flight.start)
    }

    /// When its batch started, if that has a client's run.
    pub fn served_since(&self) -> Option<Time> {
        self.flight.as_ref().filter(|flight| flight.batch.iter().any(|run| run.served.is_some())).map(|it| it.start)
    }

    /// When the first of its runs was cancelled, if any has been.
    pub fn unwanted_since(&self) -> Option<Time> {
        self.flight.as_ref()?.batch.iter().filter_map(|run| run.ticket.cancelled_at.get().copied()).min()
    }

    /// Puts a batch that `fits` into the stream. It takes the runs only if it succeeds.
    pub fn launch(&mut self, batch: &mut Batch, loaded: &mut Loaded, pins: &Pins) -> Result<()> {
        let before = self.stream.position();
        let end = match self.submit(batch, loaded, pins) {
            // Its first steps may be what lost the device. So it is in flight, with an end that never comes.
            Err(why) if why.status == Status::DeviceLost && self.stream.position() > before => Mark::NEVER,
            end => end?,
        };
        self.flight = Some(Flight { batch: std::mem::take(batch), start: Time::now(), end, writing: None });
        Ok(())
    }

    /// Gives the end of the batch's commands.
    fn submit(&mut self, batch: &Batch, loaded: &mut Loaded, pins: &Pins) -> Result<Mark> {
        let device = self.device.as_ref().expect("the batch fits").address;
        self.most_needed = self.most_needed.max(needs(batch).0);
        // Kernels cannot reach pageable memory. Copies then cross the bus, as for a large run, and the copy kernel
        // works in place.
        let host = self.host.as_ref().map(|host| host.area.address);
        let pageable = host.filter(|&host| is_pageable(host));
        let data = host.filter(|_| pageable.is_none()).unwrap_or(device);
        self.launches.clear();
        for (index, run) in batch.iter().enumerate() {
            let at = index as u64 * run.layout.bytes;
            if let (Cargo::Small(inputs), Some(HostArea { mapping, .. })) = (&run.cargo, &self.host) {
                assert!(at as usize + inputs.len() <= mapping.bytes());
                // SAFETY: the inputs fit, and the GPU has finished with the workspace's earlier batch.
                unsafe { mapping.start().add(at as usize).copy_from_nonoverlapping(inputs.as_ptr(), inputs.len()) };
            }
            self.launches.extend(&self.plans[index].update(run, loaded, device + at, data + at)?.launches);
        }
        let (_, bytes) = needs(batch);
        let copies = Copies { stream: &self.stream, pins, device };
        if let Some(large) = batch[0].cargo.large() {
            copies.upload(large)?;
        } else if let Some(from) = pageable {
            self.stream.submit(Command::Upload { to: device, from, bytes })?;
        }
        // A job that has functions is never batched.
        let since = if self.plans[0].calls.is_empty() { u64::MAX } else { self.stream.position() };
        let has_functions = self.plans[0].has_functions;
        let replay = |commands| Command::Replay(Replay { mover: loaded.copy_kernel, since, has_functions, commands });
        let mut submitted = 0;
        for (before, call) in &self.plans[0].calls {
            if submitted < *before {
                self.stream.submit(replay(&self.launches[submitted..*before]))?;
            }
            function::start_checked(self.stream.id, call, Manner::Step(since))?;
            submitted = *before;
        }
        let mut end = self.stream.submit(replay(&self.launches[submitted..]))?;
        if let Some(large) = batch[0].cargo.large().filter(|large| large.deliveries.is_empty()) {
            end = copies.download(large, end)?;
        } else if let Some(to) = pageable {
            end = self.stream.submit(Command::Download { to, from: device, bytes })?;
        }
        Ok(end)
    }

    /// Has the device's bell rung when the batch has finished, unless it has already, which gives `true`.
    pub fn arm(&self) -> bool {
        self.flight.as_ref().is_some_and(|flight| self.stream.arm(flight.end))
    }

    pub fn take_batch(&mut self) -> Batch {
        self.flight.take().map(|flight| flight.batch).unwrap_or_default()
    }

    /// If the batch has finished, moves its runs to `finished`. It keeps them if the device has gone.
    ///
    /// A refusal does not say whose launch it was, so the runs of a refused batch of several go to `doubtful` instead.
    pub fn collect(&mut self, finished: &mut Vec<Finished>, doubtful: &mut Vec<Run>, pins: &Pins) -> Result<()> {
        let (Some(flight), Some(device)) = (&mut self.flight, &self.device) else { return Ok(()) };
        let Some(verdict) = self.stream.outcome(flight.end) else { return Ok(()) };
        if let Err(Error { status: Status::DeviceLost | Status::Closed | Status::Exiting, .. }) = verdict {
            return verdict;
        }
        if verdict.is_ok() && flight.deliver(Copies { stream: &self.stream, pins, device: device.address })? {
            return Ok(());
        }
        let Flight { batch, start, .. } = flight;
        if verdict.is_err() && batch.len() > 1 {
            doubtful.append(&mut self.take_batch());
            return Ok(());
        }
        batch::note_time(&batch[0].job, start.elapsed());
        for (index, mut run) in self.take_batch().into_iter().enumerate() {
            let outcome = verdict.clone().and_then(|()| self.outputs(index, &mut run));
            finished.push((run, outcome));
        }
        Ok(())
    }

    /// The outputs of a run of the batch that has finished. Small ones take over the memory of its inputs.
    fn outputs(&self, index: usize, run: &mut Run) -> Result<Outputs> {
        let mut outputs = match &mut run.cargo {
            Cargo::Small(inputs) => std::mem::take(inputs),
            Cargo::Large(large) => return flight::outputs_of(large),
        };
        let Some(HostArea { mapping, .. }) = &self.host else { unreachable!("a batch has run") };
        let [_, start, stop] = run.layout.start;
        let at = (index as u64 * run.layout.bytes + start) as usize;
        let bytes = (stop - start) as usize;
        outputs.clear();
        reserve(&mut outputs, bytes as u64)?;
        assert!(at + bytes <= mapping.bytes());
        // SAFETY: the range is within the mapping, which the GPU has finished with, and the vector has room for it.
        unsafe {
            outputs.as_mut_ptr().copy_from_nonoverlapping(mapping.start().add(at), bytes);
            outputs.set_len(bytes);
        }
        outputs.shrink_to(2 * bytes);
        Ok(run.ticket.pass_on(outputs))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // Its last batch may still be running.
        if let Some(area) = &self.device {
            let _ = memory::keep_for(area.id, self.stream.id);
        }
    }
}
