//! The turns of writes to constants.
//!
//! A write begins when the runs before it have finished, and those after it start when every GPU has it. So no run sees
//! part of one, and a run that is tried again sees what it saw the first time. One member writes each copy. If it is
//! lost, it begins again after its restart.
//!
//! A *series* is one write in several parts. It keeps a place in the queue, and its parts go just before that.

use std::sync::Arc;

use super::Schedule;
use super::member_state::{MemberState, Phase};
use crate::model::error::{Error, Result, error, fail};
use crate::pool::data::run::Run;
use crate::pool::data::ticket::Ticket;
use crate::pool::data::write::Write;

/// So many parts of a series have room even in a full queue, whose runs may all be waiting for them.
const SURE_PARTS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Whole,
    Part,
    /// The place of a series, while parts may come; when they all have; and when some never will.
    Open {
        has_parts: bool,
    },
    Complete,
    Broken,
}

pub(super) struct Turn {
    write: Arc<Write>,
    role: Role,
    /// The number of the last run that comes before it.
    after: u64,
    /// A bit for each member that has begun it, and for each whose copy has it.
    begun: u64,
    written: u64,
}

impl Schedule {
    pub fn has_room_to_write(&self, constant: u32) -> bool {
        let is_part = |turn: &&Turn| turn.role == Role::Part && turn.write.constant == constant;
        let has_few_parts = |place| self.writes.range(..place).rev().take_while(is_part).count() < SURE_PARTS;
        self.has_room() || self.open_series(constant).is_some_and(has_few_parts)
    }

    pub fn admit_write(&mut self, write: Write) {
        self.bytes += write.bytes.len() as u64;
        let Some(place) = self.open_series(write.constant) else { return self.add_turn(write, Role::Whole) };
        self.writes[place].role = Role::Open { has_parts: true };
        let after = self.writes[place].after;
        self.writes.insert(place, Turn { write: Arc::new(write), role: Role::Part, after, begun: 0, written: 0 });
    }

    fn add_turn(&mut self, write: Write, role: Role) {
        // Until a job uses the constant, no run can tell, so a new model need not wait behind the whole queue. But a
        // series never goes ahead, since its caller may wait for an earlier run before ending it.
        let is_used = self.assets.all.get(&write.constant).is_some_and(|listed| listed.is_used);
        let goes_ahead = !is_used && role == Role::Whole;
        let after = if goes_ahead { self.writes.back().map_or(0, |turn| turn.after) } else { self.latest_number };
        self.writes.push_back(Turn { write: Arc::new(write), role, after, begun: 0, written: 0 });
    }

    /// The place of the constant's series, if it has one that takes parts.
    fn open_series(&self, constant: u32) -> Option<usize> {
        self.writes.iter().position(|turn| matches!(turn.role, Role::Open { .. }) && turn.write.constant == constant)
    }

    /// `write` has no bytes.
    pub fn begin_series(&mut self, write: Write) -> Result<()> {
        if self.open_series(write.constant).is_some() {
            fail!(InvalidArgument, "a write in parts to the constant {} has begun already", write.constant);
        }
        self.add_turn(write, Role::Open { has_parts: false });
        Ok(())
    }

    pub fn end_series(&mut self, constant: u32) -> Result<()> {
        let Some(place) = self.open_series(constant) else {
            fail!(InvalidArgument, "no write in parts to the constant {constant} has begun, or it was given up");
        };
        self.writes[place].role = Role::Complete;
        Ok(())
    }

    /// Says whether the ticket is that of a series that had not been ended.
    pub fn give_up_series(&mut self, ticket: &Arc<Ticket>) -> bool {
        let turn = self.writes.iter_mut().find(|turn| Arc::ptr_eq(&turn.write.ticket, ticket));
        let Some(Turn { role: role @ Role::Open { .. }, .. }) = turn else { return false };
        *role = if *role == (Role::Open { has_parts: true }) { Role::Broken } else { Role::Complete };
        true
    }

    /// The number of the last run that may start.
    pub(super) fn last_startable(&self) -> u64 {
        self.writes.front().map_or(u64::MAX, |turn| turn.after)
    }

    /// Objects are made again only when a run is about to start, and so not between the pieces of a larger write.
    pub fn follow_writes_if_due(&mut self) {
        let is_due = |run: &Run| run.number <= self.last_startable();
        if !self.assets.written.is_empty() && self.waiting.front().into_iter().chain(self.suspects.front()).any(is_due)
        {
            self.assets.follow_writes();
        }
    }

    /// Whether some copy of a constant may be half-written.
    pub(super) fn is_writing(&self) -> bool {
        self.writes.front().is_some_and(|turn| turn.begun != 0)
    }

    /// A bit for each member that has the same copy as this one.
    fn sharers(&self, constant: u32, index: usize) -> u64 {
        let copies = self.assets.all.get(&constant).map_or(&[][..], |listed| &listed.copies);
        let pointer = |member: usize| copies[member].as_ref().map(Arc::as_ptr);
        (0..copies.len()).filter(|&other| pointer(other) == pointer(index)).fold(0, |bits, other| bits | 1 << other)
    }

    /// A bit for each member that is not left out.
    fn present(&self) -> u64 {
        let members = self.members.iter().enumerate().filter(|(_, member)| !matches!(member.phase, Phase::Out(_)));
        members.fold(0, |bits, (index, _)| bits | 1 << index)
    }

    /// Whether the member, which is ready, is to make the first write now.
    pub(super) fn may_write(&self, index: usize) -> bool {
        let has_bytes = |turn: &&Turn| matches!(turn.role, Role::Whole | Role::Part);
        let Some(turn) = self.writes.front().filter(has_bytes) else { return false };
        let others = self.sharers(turn.write.constant, index) & self.present() & !(1 << index);
        let is_its_own = turn.written >> index & 1 == 0 && turn.begun & others == 0;
        let has_earlier_run =
            self.waiting.front().into_iter().chain(&self.suspects).any(|run| run.number <= turn.after);
        // New assets go first, so that a stream of writes cannot keep them out.
        let is_settled = |member: &MemberState| {
            let is_behind = matches!(member.phase, Phase::Ready) && member.revision < self.assets.required;
            member.batches == 0 && !member.is_installing && (turn.begun != 0 || !is_behind)
        };
        is_its_own && !has_earlier_run && self.members.iter().all(is_settled)
    }

    pub(super) fn begin_write(&mut self, index: usize) -> Option<Arc<Write>> {
        let turn = self.writes.front_mut()?;
        turn.begun |= 1 << index;
        Some(turn.write.clone())
    }

    pub fn end_write(&mut self, index: usize, write: &Arc<Write>) {
        let sharers = self.sharers(write.constant, index);
        self.members[index].lost_writes = 0;
        if let Some(turn) = self.writes.front_mut().filter(|turn| Arc::ptr_eq(&turn.write, write)) {
            turn.written |= sharers;
        }
    }

    /// Takes the first write, if every member that is left has it, or it has failed.
    pub fn take_finished_write(&mut self) -> Option<(Arc<Write>, Result<()>)> {
        let turn = self.writes.front()?;
        let constant = turn.write.constant;
        let is_stale = self.assets.all.get(&constant).is_none_or(|listed| listed.is_stale);
        let outcome = match self.check() {
            _ if matches!(turn.role, Role::Open { .. }) => return None,
            _ if is_stale => Err(stale_constant(constant)),
            _ if matches!(turn.role, Role::Complete | Role::Broken) => Ok(()),
            _ if turn.written != 0 && self.present() & !turn.written == 0 => Ok(()),
            Ok(()) => return None,
            Err(why) => Err(why),
        };
        let Turn { write, role, begun, written, .. } = self.writes.pop_front()?;
        self.bytes -= write.bytes.len() as u64;
        self.has_news = true;
        if role == Role::Broken || (begun != 0 || role == Role::Part) && written == 0 {
            self.assets.make_stale(constant);
        } else if let Some(listed) = self.assets.all.get_mut(&constant).filter(|_| written != 0) {
            let missed = listed.copies.iter_mut().enumerate().filter(|(index, _)| written >> index & 1 == 0);
            missed.for_each(|(_, copy)| *copy = None);
        }
        self.assets.written.insert(constant);
        Some((write, outcome))
    }
}

pub fn stale_constant(index: u32) -> Error {
    error!(
        Stale,
        "the contents of the pool's constant {index} are gone, as the GPU or its memory failed, or a write was left \
         half done; make a new one"
    )
}
