//! Which member runs what. This is plain logic, under the pool's lock.

mod blame;
mod memory;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::asset::Asset;
use super::batch::{self, Batch};
use super::run::Run;
use super::seat::{Cache, Phase, Seat};
use super::variable::Variables;
use super::{Counts, Notice};
use crate::model::error::{Error, Result, Status, error};

/// Bytes of buffers at which the unfinished runs fill the queue, and a member. One run may take either past it.
const QUEUE_BYTES: u64 = 1 << 30;
pub const MEMBER_BYTES: u64 = 256 << 20;

pub enum Task {
    Install(u32, Arc<Asset>),
    Start(Batch),
    Trim,
}

pub struct Schedule {
    pub seats: Vec<Seat>,
    pub assets: BTreeMap<u32, Arc<Asset>>,
    pub latest_asset_number: u32,
    pub variables: Variables,
    pub room_watches: Vec<Arc<Notice>>,
    /// Something has happened that a caller may be waiting for.
    pub has_news: bool,
    /// A member has been left out, and may not know.
    has_left_out: bool,
    /// In the order of their numbers.
    waiting: VecDeque<Run>,
    suspects: VecDeque<Run>,
    /// The member that is allocating for a run that needed its GPU.
    allocator: Option<usize>,
    /// How many times the host has asked for memory back.
    trims: u64,
    /// The most batches on a member, and the most runs in a batch.
    in_flight: usize,
    batch_limit: usize,
    queue_limit: usize,
    tries: u32,
    unfinished: usize,
    bytes: u64,
    latest_number: u64,
    counts: Counts,
}

impl Schedule {
    pub fn new(ordinals: &[u32], in_flight: usize, batch_limit: usize, queue_limit: usize, tries: u32) -> Self {
        let (assets, variables, room_watches, waiting, suspects, counts) = Default::default();
        let seats = ordinals.iter().map(|&ordinal| Seat { ordinal, ..Seat::default() }).collect();
        Self {
            seats,
            assets,
            latest_asset_number: 0,
            variables,
            room_watches,
            has_news: false,
            has_left_out: false,
            waiting,
            suspects,
            allocator: None,
            trims: 0,
            in_flight,
            batch_limit,
            queue_limit,
            tries,
            unfinished: 0,
            bytes: 0,
            latest_number: 0,
            counts,
        }
    }

    fn faults(&self) -> impl Iterator<Item = &Error> {
        self.seats.iter().filter_map(|seat| if let Phase::Out(why) = &seat.phase { Some(why) } else { None })
    }

    /// Fails if every member has been left out.
    pub fn check(&self) -> Result<()> {
        match self.faults().enumerate().last() {
            Some((last, why)) if last + 1 == self.seats.len() => {
                Err(error!(DeviceLost, "the pool has no member left that works; make a new pool. {}", why.message))
            }
            _ => Ok(()),
        }
    }

    /// A GPU that is broken is done without, but one that does not exist is the caller's mistake.
    pub fn verdict_on_opening(&self) -> Option<Result<()>> {
        let is_mistake =
            |why: &&Error| !matches!(why.status, Status::Driver | Status::DeviceLost | Status::OutOfMemory);
        let failure = self.faults().find(is_mistake).or(self.faults().next().filter(|_| self.check().is_err()));
        let is_opening = self.seats.iter().any(|seat| matches!(seat.phase, Phase::Opening));
        failure.cloned().map(Err).or((!is_opening).then_some(Ok(())))
    }

    pub fn counts(&self) -> Counts {
        let waiting = self.waiting.len() + self.suspects.len();
        let (members, left_out) = (self.seats.len() as u32, self.faults().count() as u32);
        Counts {
            members,
            left_out,
            waiting: waiting as u64,
            running: (self.unfinished - waiting) as u64,
            ..self.counts
        }
    }

    /// It does not depend on the next run's size, so small runs cannot starve a large one.
    pub fn has_room(&self) -> bool {
        self.unfinished < self.queue_limit && self.bytes < QUEUE_BYTES
    }

    /// Gives the run's number.
    pub fn admit(&mut self, mut run: Run) -> u64 {
        self.latest_number += 1;
        run.number = self.latest_number;
        run.charge = run.layout.bytes + self.variables.charge(&run.values);
        (self.unfinished, self.bytes) = (self.unfinished + 1, self.bytes + run.charge);
        self.waiting.push_back(run);
        self.latest_number
    }

    /// Takes a run out of the queue, if it is still there.
    pub fn withdraw(&mut self, number: u64) -> Option<Run> {
        let run = match self.waiting.binary_search_by_key(&number, |run| run.number) {
            Ok(at) => self.waiting.remove(at),
            Err(_) => self.suspects.iter().position(|run| run.number == number).and_then(|at| self.suspects.remove(at)),
        };
        run.inspect(|run| self.discharge(run))
    }

    fn discharge(&mut self, run: &Run) {
        (self.unfinished, self.bytes) = (self.unfinished - 1, self.bytes - run.charge);
        self.has_news = true;
    }

    fn latest_asset(&self) -> u32 {
        self.assets.last_key_value().map_or(0, |(&number, _)| number)
    }

    /// The least busy member that can take the first waiting run now.
    fn taker(&self) -> Option<usize> {
        let (run, judge, latest_asset) = (self.waiting.front()?, self.judge(), self.latest_asset());
        let reserved_gpu = self.reserved_gpu();
        // A member has one copy of each variable, so runs with different values cannot be in flight on it together.
        let can_join = |seat: &Seat| {
            seat.batches < self.in_flight
                && seat.bytes + run.layout.bytes <= MEMBER_BYTES
                && seat.values == run.values.serial
        };
        let is_free = |&(index, seat): &(usize, &Seat)| {
            matches!(seat.phase, Phase::Ready)
                && seat.installed >= latest_asset
                && !seat.has_suspect
                && Some(index) != judge
                && Some(seat.ordinal) != reserved_gpu
                && (seat.batches == 0 || can_join(seat))
        };
        self.seats.iter().enumerate().filter(is_free).min_by_key(|(_, seat)| seat.batches).map(|(index, _)| index)
    }

    /// A bit for each member that may have something new to do.
    pub fn concerned(&mut self) -> u64 {
        let (latest_asset, has_left_out) = (self.latest_asset(), std::mem::take(&mut self.has_left_out));
        let can_act = |&(index, seat): &(usize, &Seat)| {
            has_left_out
                || matches!(seat.phase, Phase::Ready)
                    && (seat.batches == 0 && seat.given < latest_asset || self.may_judge(index) || self.must_trim(seat))
        };
        let indexes = self.seats.iter().enumerate().filter(can_act).map(|(index, _)| index);
        indexes.chain(self.taker()).fold(0, |bits, index| bits | 1 << index)
    }

    pub fn next(&mut self, index: usize) -> Option<Task> {
        let seat = &self.seats[index];
        let mut batch: Batch = match self.assets.range((Excluded(seat.given), Unbounded)).next() {
            _ if !matches!(seat.phase, Phase::Ready) => return None,
            _ if self.must_trim(seat) => {
                self.begin_trim(index);
                return Some(Task::Trim);
            }
            Some((&number, asset)) if seat.batches == 0 => {
                self.seats[index].given = number;
                return Some(Task::Install(number, asset.clone()));
            }
            None if self.may_judge(index) => vec![self.suspects.pop_front()?],
            None if self.taker() == Some(index) => {
                let size = batch::size(&self.waiting, self.seats.len() * self.in_flight, self.batch_limit);
                self.waiting.drain(..size).collect()
            }
            _ => return None,
        };
        if batch[0].needs_gpu {
            self.allocator = Some(index);
        }
        let seat = &mut self.seats[index];
        seat.cache = Cache::Kept;
        seat.bytes += batch.iter().map(|run| run.layout.bytes).sum::<u64>();
        seat.values = batch[0].values.serial;
        (seat.batches, seat.has_suspect, batch[0].leads) = (seat.batches + 1, batch[0].is_suspect, true);
        Some(Task::Start(batch))
    }

    /// The runs of a batch are unseated together, under one lock.
    fn unseat(&mut self, index: usize, run: &Run) {
        let seat = &mut self.seats[index];
        seat.batches -= usize::from(run.leads);
        (seat.bytes, seat.has_suspect) = (seat.bytes - run.layout.bytes, false);
    }

    pub fn finish(&mut self, index: usize, run: &Run, succeeded: bool) {
        self.unseat(index, run);
        self.discharge(run);
        if !run.ticket.is_settled() {
            *if succeeded { &mut self.counts.succeeded } else { &mut self.counts.failed } += 1;
        }
        if succeeded {
            self.clear(index, run);
        }
    }

    pub fn leave_out(&mut self, index: usize, why: Error) {
        let message = format!("GPU {} is left out: {}", self.seats[index].ordinal, why.message);
        self.has_left_out = true;
        self.set_phase(index, Phase::Out(Error { message, ..why }));
    }

    /// A member that is left out stays so.
    pub fn set_phase(&mut self, index: usize, phase: Phase) {
        self.end_turn(index);
        let seat = &mut self.seats[index];
        if !matches!(seat.phase, Phase::Out(_)) {
            (seat.cache, seat.trims_begun, seat.trims_ended) = (Cache::Empty, self.trims, self.trims);
            (seat.phase, seat.given, seat.installed) = (phase, 0, 0);
            self.has_news = true;
        }
    }

    /// The runs that no member is left for.
    pub fn take_hopeless(&mut self) -> Vec<(Run, Error)> {
        let Err(error) = self.check() else { return Vec::new() };
        let runs: Vec<Run> = self.suspects.drain(..).chain(self.waiting.drain(..)).collect();
        self.counts.failed += runs.len() as u64;
        runs.iter().for_each(|run| self.discharge(run));
        runs.into_iter().map(|run| (run, error.clone())).collect()
    }

    pub fn take_room_watches(&mut self) -> Vec<Arc<Notice>> {
        let is_roomy = self.unfinished <= self.queue_limit / 2 && self.bytes <= QUEUE_BYTES / 2;
        if is_roomy { std::mem::take(&mut self.room_watches) } else { Vec::new() }
    }
}
