//! When members give back the memory that they keep for later runs.
//!
//! They do when the host asks, and for a run that did not fit beside the other members of its GPU. That run becomes a
//! suspect that *needs the GPU*: they take nothing new, and it starts once they hold nothing for runs.

use super::Schedule;
use crate::runtime::pool::seat::{Cache, Phase, Seat};

impl Schedule {
    fn on_gpu(&self, ordinal: u32) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(move |seat| seat.ordinal == ordinal && matches!(seat.phase, Phase::Ready))
    }

    /// Whether the member shares its GPU with another of the pool's.
    pub fn has_neighbour(&self, index: usize) -> bool {
        let shares = |seat: &&Seat| seat.ordinal == self.seats[index].ordinal && !matches!(seat.phase, Phase::Out(_));
        self.seats.iter().filter(shares).count() > 1
    }

    /// The GPU that is being cleared for a run, or on which that run is being given its memory.
    pub(super) fn reserved_gpu(&self) -> Option<u32> {
        let is_needed = self.suspects.front().is_some_and(|run| run.needs_gpu);
        Some(self.seats[self.allocator.or_else(|| is_needed.then(|| self.judge()).flatten())?].ordinal)
    }

    /// Whether the member is to start the first suspect now.
    pub(super) fn may_judge(&self, index: usize) -> bool {
        let Some(run) = self.suspects.front() else { return false };
        let is_clear = || self.on_gpu(self.seats[index].ordinal).all(|seat| seat.cache == Cache::Empty);
        self.seats[index].batches == 0
            && self.allocator.is_none()
            && self.judge() == Some(index)
            && (!run.needs_gpu || is_clear())
    }

    /// The run that needed the GPU has its memory, or has failed.
    pub fn end_turn(&mut self, index: usize) {
        self.allocator.take_if(|allocator| *allocator == index);
    }

    pub(super) fn must_trim(&self, seat: &Seat) -> bool {
        seat.trims_begun < self.trims
            || seat.batches == 0 && seat.cache == Cache::Kept && self.reserved_gpu() == Some(seat.ordinal)
    }

    pub(super) fn begin_trim(&mut self, index: usize) {
        let seat = &mut self.seats[index];
        seat.trims_begun = self.trims;
        if seat.batches == 0 {
            seat.cache = Cache::Emptying;
        }
    }

    pub fn end_trim(&mut self, index: usize) {
        let seat = &mut self.seats[index];
        (seat.trims_ended, self.has_news) = (seat.trims_begun, true);
        if seat.cache == Cache::Emptying {
            seat.cache = Cache::Empty;
        }
    }

    /// Asks every member to trim, and gives a number for `is_trimmed`.
    pub fn ask_for_trim(&mut self) -> u64 {
        self.trims += 1;
        self.trims
    }

    pub fn is_trimmed(&self, number: u64) -> bool {
        self.seats.iter().all(|seat| !matches!(seat.phase, Phase::Ready) || seat.trims_ended >= number)
    }
}
