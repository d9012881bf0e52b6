//! Which member runs what. This is plain logic, under the pool's lock.

pub mod assets;
pub mod batch;
mod blame;
pub mod member_state;
mod memory;
mod news;
mod tasks;
pub mod writes;

use std::collections::VecDeque;

use self::assets::Assets;
use self::member_state::{Cache, MemberState, Phase};
pub use self::news::Watches;
pub use self::tasks::Task;
use self::writes::Turn;
use super::data::run::Run;
use super::data::values::Variables;
use crate::model::error::{Error, Result, Status, error};

/// Bytes of buffers at which the unfinished runs fill the queue, and a member. One run may take either past it.
const QUEUE_BYTES: u64 = 1 << 30;
pub const MEMBER_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub members: u32,
    pub left_out: u32,
    pub waiting: u64,
    pub running: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub retried: u64,
    pub losses: u64,
    pub restarts: u64,
}

pub struct Schedule {
    pub members: Vec<MemberState>,
    pub assets: Assets,
    pub variables: Variables,
    pub watches: Watches,
    /// Something has happened that a caller may be waiting for.
    pub has_news: bool,
    /// A member has been left out, and may not know.
    has_left_out: bool,
    /// In the order of their numbers.
    waiting: VecDeque<Run>,
    suspects: VecDeque<Run>,
    writes: VecDeque<Turn>,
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
    /// Those of them that are clients'.
    served: usize,
    bytes: u64,
    latest_number: u64,
    counts: Counts,
}

impl Schedule {
    pub fn new(ordinals: &[u32], in_flight: usize, batch_limit: usize, queue_limit: usize, tries: u32) -> Self {
        let members = ordinals.iter().map(|&ordinal| MemberState { ordinal, ..MemberState::default() }).collect();
        Self {
            members,
            assets: Default::default(),
            variables: Default::default(),
            watches: Default::default(),
            has_news: false,
            has_left_out: false,
            waiting: Default::default(),
            suspects: Default::default(),
            writes: Default::default(),
            allocator: None,
            trims: 0,
            in_flight,
            batch_limit,
            queue_limit,
            tries,
            unfinished: 0,
            served: 0,
            bytes: 0,
            latest_number: 0,
            counts: Default::default(),
        }
    }

    fn faults(&self) -> impl Iterator<Item = &Error> {
        self.members.iter().filter_map(|member| if let Phase::Out(why) = &member.phase { Some(why) } else { None })
    }

    /// Fails if every member has been left out.
    pub fn check(&self) -> Result<()> {
        match self.faults().enumerate().last() {
            Some((last, why)) if last + 1 == self.members.len() => {
                Err(error!(DeviceLost, "the pool has no member left that works. {}", why.message))
            }
            _ => Ok(()),
        }
    }

    /// How making the pool ends, once that is known. It goes without a GPU that is broken, but fails for one that does
    /// not exist, which is the caller's mistake.
    pub fn opening_outcome(&self) -> Option<Result<()>> {
        let is_mistake =
            |why: &&Error| !matches!(why.status, Status::Driver | Status::DeviceLost | Status::OutOfMemory);
        let failure = self.faults().find(is_mistake).or(self.faults().next().filter(|_| self.check().is_err()));
        let is_opening = self.members.iter().any(|member| matches!(member.phase, Phase::Opening));
        failure.cloned().map(Err).or((!is_opening).then_some(Ok(())))
    }

    pub fn counts(&self) -> Counts {
        let waiting = self.waiting.len() + self.suspects.len();
        let members = self.members.len() as u32;
        let left_out = self.faults().count() as u32;
        Counts {
            members,
            left_out,
            waiting: waiting as u64,
            running: (self.unfinished - waiting) as u64,
            ..self.counts
        }
    }

    /// Whether the queue takes another run. That does not depend on the run's size, or small runs could starve a
    /// large one.
    pub fn has_room(&self) -> bool {
        self.queued() < self.queue_limit && self.bytes < QUEUE_BYTES
    }

    /// What counts against the queue's limit.
    fn queued(&self) -> usize {
        self.unfinished - self.served + self.writes.len()
    }

    /// The most batches on a member, and the most runs in a batch.
    pub fn limits(&self) -> (usize, usize) {
        (self.in_flight, self.batch_limit)
    }

    /// That of the next run to be admitted.
    pub fn next_number(&self) -> u64 {
        self.latest_number + 1
    }

    /// Gives the run's number.
    pub fn admit(&mut self, mut run: Run) -> u64 {
        self.latest_number += 1;
        run.number = self.latest_number;
        if run.served.is_some() {
            self.served += 1;
        } else {
            run.charge = run.layout.bytes + self.variables.charge(&run.values);
        }
        self.unfinished += 1;
        self.bytes += run.charge;
        self.waiting.push_back(run);
        self.latest_number
    }

    /// Takes a run out of the queue, if it is still there.
    pub fn withdraw(&mut self, number: u64) -> Option<Run> {
        let run = match self.waiting.binary_search_by_key(&number, |run| run.number) {
            Ok(at) => self.waiting.remove(at),
            Err(_) => self.suspects.iter().position(|run| run.number == number).and_then(|at| self.suspects.remove(at)),
        };
        if let Some(run) = &run {
            self.discharge(run);
        }
        run
    }

    /// Stops counting a run against the queue's limits.
    fn discharge(&mut self, run: &Run) {
        self.unfinished -= 1;
        self.served -= usize::from(run.served.is_some());
        self.bytes -= run.charge;
        self.has_news = true;
    }

    /// The runs of a batch are taken off their member together, under one lock.
    fn take_off(&mut self, index: usize, run: &Run) {
        let member = &mut self.members[index];
        member.batches -= usize::from(run.leads);
        member.bytes -= run.layout.bytes;
        member.has_suspect = false;
    }

    pub fn finish(&mut self, index: usize, run: &Run, succeeded: bool) {
        self.take_off(index, run);
        self.discharge(run);
        if !run.ticket.is_settled() {
            if succeeded {
                self.counts.succeeded += 1;
            } else {
                self.counts.failed += 1;
            }
        }
        if succeeded {
            self.clear(index, run);
        }
    }

    pub fn leave_out(&mut self, index: usize, why: Error) {
        let message = format!("GPU {} is left out: {}", self.members[index].ordinal, why.message);
        self.has_left_out = true;
        self.set_phase(index, Phase::Out(Error { message, ..why }));
    }

    /// A member that is left out stays so until `readmit`.
    pub fn set_phase(&mut self, index: usize, phase: Phase) {
        self.end_turn(index);
        let member = &mut self.members[index];
        if !matches!(member.phase, Phase::Out(_)) {
            member.cache = Cache::Empty;
            member.trims_begun = self.trims;
            member.trims_ended = self.trims;
            member.phase = phase;
            member.revision = 0;
            member.is_installing = false;
            member.must_prepare = false;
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
}
