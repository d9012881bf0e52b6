//! What one batch in flight needs on a member: a stream, and memory on both sides of the bus.

use std::sync::Arc;

use super::area::{Area, HostArea, Spares};
use super::batch::{self, Batch};
use super::plan::{Kit, Plan};
use super::run::Run;
use crate::executor::Queue;
use crate::model::argument::Role;
use crate::model::command::{Command, Mark, is_pageable};
use crate::model::error::{Error, Result, Status};
use crate::model::id::Kind;
use crate::model::room::reserve;
use crate::os::clock::Time;
use crate::runtime::instance::with;
use crate::runtime::{close, memory, stream};

const MAX_WASTEFUL_LOOKS: u32 = 4;

pub struct Slot {
    stream: u64,
    queue: Arc<Queue>,
    device: Option<Area>,
    host: Option<HostArea>,
    /// The most bytes that a batch has needed since the last look, and how many looks in a row have found that little.
    most_needed: u64,
    wasteful_looks: u32,
    flight: Option<Flight>,
    /// One for each place in a batch.
    plans: [Plan; batch::MAX_RUNS],
    /// Kept for its capacity.
    launches: Vec<u8>,
}

struct Flight {
    batch: Batch,
    start: Time,
    end: Mark,
}

/// Bytes on the GPU, and on the host. On both, the runs lie one after another; the last one's scratch is not on the host.
fn needs(batch: &Batch) -> (u64, u64) {
    let layout = &batch[0].layout;
    let last = (batch.len() as u64 - 1) * layout.bytes;
    (last + layout.bytes, last + layout.start[Role::Scratch as usize])
}

impl Slot {
    pub fn new(device: u64) -> Result<Self> {
        let stream = stream::create(device)?;
        let queue = with(stream, Kind::Stream, |scope| {
            scope.stream(stream).map(|own| own.number).map(|number| scope.link.queue(number))
        })?;
        let queue = queue.expect("an open stream is in its link");
        let (device, host, most_needed, wasteful_looks, flight, plans, launches) = Default::default();
        Ok(Self { stream, queue, device, host, most_needed, wasteful_looks, flight, plans, launches })
    }

    pub fn is_free(&self) -> bool {
        self.flight.is_none()
    }

    pub fn bytes(&self) -> u64 {
        self.device.as_ref().map_or(0, |area| area.bytes)
    }

    pub fn fits(&self, batch: &Batch) -> bool {
        let (bytes, shared) = needs(batch);
        self.bytes() >= bytes && self.host.as_ref().is_some_and(|host| host.area.bytes >= shared) && !self.is_wasteful()
    }

    /// Whether its memory is more than the least that a slot has.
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

    /// For a free slot.
    pub fn free_memory(&mut self, spares: &mut Spares) {
        spares.keep(self.host.take());
        (self.device, self.wasteful_looks) = (None, 0);
    }

    /// For a free slot.
    pub fn make_room(&mut self, device: u64, batch: &Batch, spares: &mut Spares) -> Result<()> {
        self.free_memory(spares);
        let (bytes, shared) = needs(batch);
        self.device = Some(Area::on_device(device, bytes)?);
        self.host = Some(spares.take(device, shared)?);
        Ok(())
    }

    /// When its batch started, if it has one.
    pub fn started(&self) -> Option<Time> {
        self.flight.as_ref().map(|flight| flight.start)
    }

    /// When the first of its runs was cancelled, if any has been.
    pub fn unwanted_since(&self) -> Option<Time> {
        self.flight.as_ref()?.batch.iter().filter_map(|run| run.ticket.cancelled_at.get().copied()).min()
    }

    /// Puts a batch that `fits` into the stream. It takes the runs only if it succeeds.
    pub fn launch(&mut self, batch: &mut Batch, kit: &mut Kit) -> Result<()> {
        let (Some(device), Some(HostArea { area: host, mapping })) = (&self.device, &self.host) else {
            unreachable!("the batch fits");
        };
        self.most_needed = self.most_needed.max(needs(batch).0);
        // Kernels cannot reach pageable memory. Copies then cross the bus, and the shuttle works in place.
        let is_copied = is_pageable(host.address);
        let shuttled = if is_copied { device.address } else { host.address };
        self.launches.clear();
        for (index, run) in batch.iter().enumerate() {
            let at = index as u64 * run.layout.bytes;
            assert!(at as usize + run.inputs.len() <= mapping.bytes());
            // SAFETY: the inputs fit, and the GPU has finished with the slot's earlier batch.
            unsafe { mapping.start().add(at as usize).copy_from_nonoverlapping(run.inputs.as_ptr(), run.inputs.len()) };
            self.launches.extend(self.plans[index].launches(run, kit, device.address + at, shuttled + at)?);
        }
        let mut end = Mark { stream: 0, position: 0 };
        let mut push = |command| {
            stream::submit(self.stream, |scope, number| {
                let pushed = scope.link.push(number, &[], Some(command));
                end = scope.link.mark(number);
                Ok(pushed)
            })
        };
        if is_copied {
            push(Command::Upload { to: device.address, from: host.address, bytes: needs(batch).1 })?;
        }
        push(Command::Replay(&self.launches))?;
        if is_copied {
            push(Command::Download { to: host.address, from: device.address, bytes: needs(batch).1 })?;
        }
        self.flight = Some(Flight { batch: std::mem::take(batch), start: Time::now(), end });
        Ok(())
    }

    /// Has the link's bell rung when the batch has finished, unless it has already, which gives `true`.
    pub fn arm(&self) -> bool {
        self.flight.as_ref().is_some_and(|flight| self.queue.done.arm(flight.end.position))
    }

    pub fn take_batch(&mut self) -> Batch {
        self.flight.take().map(|flight| flight.batch).unwrap_or_default()
    }

    /// If the batch has finished, moves its runs to `finished`. It keeps them if the device has gone.
    ///
    /// A refusal does not say whose launch it was, so the runs of a refused batch of several go to `doubtful` instead.
    pub fn collect(&mut self, finished: &mut Vec<(Run, Result<Vec<u8>>)>, doubtful: &mut Vec<Run>) -> Result<()> {
        let Some(Flight { batch, start, end }) = &self.flight else { return Ok(()) };
        let done = self.queue.done.get();
        if done < end.position {
            return Ok(());
        }
        let mut verdict = Ok(());
        if self.queue.failures.latest() != 0 || done != end.position {
            verdict = with(self.stream, Kind::Stream, |scope| scope.link.check_failures(*end));
        }
        if let Err(Error { status: Status::DeviceLost | Status::Closed | Status::Exiting, .. }) = verdict {
            return verdict;
        }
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

    /// The outputs of a run of the batch that has finished. They take over the memory of its inputs.
    fn outputs(&self, index: usize, run: &mut Run) -> Result<Vec<u8>> {
        let Some(HostArea { mapping, .. }) = &self.host else { unreachable!("a batch has run") };
        let [_, start, stop] = run.layout.start;
        let (at, bytes) = ((index as u64 * run.layout.bytes + start) as usize, (stop - start) as usize);
        let mut outputs = std::mem::take(&mut run.inputs);
        outputs.clear();
        reserve(&mut outputs, bytes as u64)?;
        assert!(at + bytes <= mapping.bytes());
        // SAFETY: the range is within the mapping, which the GPU has finished with, and the vector has room for it.
        unsafe {
            outputs.as_mut_ptr().copy_from_nonoverlapping(mapping.start().add(at), bytes);
            outputs.set_len(bytes);
        }
        outputs.shrink_to(2 * bytes);
        Ok(outputs)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Its last batch may still be running.
        let _ = self.device.as_ref().map(|area| memory::keep_for(area.id, self.stream));
        let _ = close(self.stream);
    }
}
