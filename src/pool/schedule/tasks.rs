//! What each member is to do next.

use std::sync::Arc;

use super::assets::Wanted;
use super::batch::{self, Batch};
use super::member_state::{Cache, MemberState, Phase};
use super::{MEMBER_BYTES, Schedule};
use crate::pool::data::write::Write;

const MOST_PREPARED: usize = 16;

pub enum Task {
    /// Take on the assets of this revision.
    Install(u64, Vec<Wanted>),
    /// With its constant.
    Write(Arc<Write>, Wanted),
    Start(Batch),
    Trim,
    /// Make so many workspaces for small runs.
    Prepare(usize),
}

impl Schedule {
    /// The least busy member that can take the first waiting run now.
    fn taker(&self) -> Option<usize> {
        let run = self.waiting.front().filter(|run| run.number <= self.last_startable() && !run.is_suspect)?;
        let tester = self.tester();
        let reserved_gpu = self.reserved_gpu();
        // A member has one copy of each variable, so runs with different values cannot be in flight on it together.
        let can_join = |member: &MemberState| {
            member.batches < self.in_flight
                && member.bytes + run.layout.bytes <= MEMBER_BYTES
                && member.values == run.values.serial
        };
        let is_free = |&(index, member): &(usize, &MemberState)| {
            matches!(member.phase, Phase::Ready)
                && member.revision >= self.assets.required
                && !member.has_suspect
                && Some(index) != tester
                && Some(member.ordinal) != reserved_gpu
                && (member.batches == 0 || can_join(member))
        };
        self.members.iter().enumerate().filter(is_free).min_by_key(|(_, member)| member.batches).map(|(index, _)| index)
    }

    fn may_install(&self, member: &MemberState) -> bool {
        let only_closes = member.revision >= self.assets.required;
        (member.batches == 0 || only_closes)
            && member.revision < self.assets.revision
            && !member.is_installing
            && !self.is_writing()
    }

    /// A bit for each member that may have something new to do.
    pub fn take_concerned(&mut self) -> u64 {
        let has_left_out = std::mem::take(&mut self.has_left_out);
        let can_act = |&(index, member): &(usize, &MemberState)| {
            has_left_out
                || matches!(member.phase, Phase::Ready)
                    && (self.may_install(member)
                        || self.may_write(index)
                        || self.may_test_suspect(index)
                        || self.must_trim(member)
                        || member.must_prepare)
        };
        let indexes = self.members.iter().enumerate().filter(can_act).map(|(index, _)| index);
        indexes.chain(self.taker()).fold(0, |bits, index| bits | 1 << index)
    }

    /// Gives the member its next task, if it has one.
    pub fn next(&mut self, index: usize) -> Option<Task> {
        self.assets.sweep();
        let member = &self.members[index];
        let mut batch: Batch = match member.phase {
            Phase::Opening | Phase::Restarting | Phase::Out(_) => return None,
            _ if self.must_trim(member) => {
                self.begin_trim(index);
                return Some(Task::Trim);
            }
            _ if member.must_prepare => {
                self.members[index].cache = Cache::Kept;
                return Some(Task::Prepare(self.in_flight.min(MOST_PREPARED)));
            }
            _ if self.may_install(member) => {
                self.members[index].is_installing = true;
                let wanted = self.assets.all.keys().filter_map(|&number| self.assets.wanted_by(index, number));
                return Some(Task::Install(self.assets.revision, wanted.collect()));
            }
            _ if self.may_write(index) => {
                let write = self.begin_write(index)?;
                return self.assets.wanted_by(index, write.constant).map(|constant| Task::Write(write, constant));
            }
            _ if self.may_test_suspect(index) => vec![self.suspects.pop_front()?],
            _ if self.taker() == Some(index) => {
                let size = batch::size(
                    &self.waiting,
                    self.members.len() * self.in_flight,
                    self.batch_limit,
                    self.last_startable(),
                );
                self.waiting.drain(..size).collect()
            }
            _ => return None,
        };
        if batch[0].needs_gpu {
            self.allocator = Some(index);
        }
        let member = &mut self.members[index];
        member.cache = Cache::Kept;
        member.bytes += batch.iter().map(|run| run.layout.bytes).sum::<u64>();
        member.values = batch[0].values.serial;
        member.batches += 1;
        member.has_suspect = batch[0].is_suspect;
        batch[0].leads = true;
        Some(Task::Start(batch))
    }
}
