//! Who is to blame for a loss.
//!
//! A loss makes suspects of the runs that were in flight. A suspect runs again alone, on another GPU where there is
//! one. Only a loss while it is alone counts against it, so the runs beside a guilty one succeed. A loss counts
//! against its member once all the runs that it interrupted have succeeded on other GPUs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Schedule;
use super::member_state::{MemberState, Phase};
use crate::model::error::{Error, error};
use crate::pool::data::run::{Loss, Run};

/// A member is left out when it is to blame this many times with no success in between.
const MAX_BLAME: u32 = 3;

impl Schedule {
    /// The member that is to run the first suspect, once it has nothing else.
    pub(super) fn tester(&self) -> Option<usize> {
        let run = self.suspects.front()?;
        let has_lost =
            |member: &MemberState| run.losses.iter().any(|loss| self.members[loss.member].ordinal == member.ordinal);
        let members = self.members.iter().enumerate().filter(|(_, member)| !matches!(member.phase, Phase::Out(_)));
        members
            .min_by_key(|(_, member)| (has_lost(member), !matches!(member.phase, Phase::Ready), member.batches))
            .map(|(index, _)| index)
    }

    /// A run may be a suspect when it is admitted. It joins the others only at its turn, since a write waits for them.
    pub fn set_suspects_apart(&mut self) {
        while self.waiting.front().is_some_and(|run| run.is_suspect && run.number <= self.last_startable()) {
            self.suspects.extend(self.waiting.pop_front());
        }
    }

    /// For a run that has succeeded on this member: clears the member, and blames those that lost the run.
    pub(super) fn clear(&mut self, index: usize, run: &Run) {
        self.members[index].blame = 0;
        self.members[index].successes += 1;
        let ordinal = self.members[index].ordinal;
        for loss in &run.losses {
            let member = &self.members[loss.member];
            if member.ordinal != ordinal
                && member.successes == loss.successes
                && loss.uncleared.fetch_sub(1, Relaxed) == 1
            {
                self.blame(loss.member, &error!(DeviceLost, "it was lost under runs that succeeded on another GPU"));
            }
        }
    }

    /// Has a run that did not finish run again, alone. Gives it back if it has had all its tries, or is not wanted.
    pub fn retry(&mut self, index: usize, mut run: Run, loss: Option<Arc<Loss>>) -> Option<Run> {
        let was_alone = loss.as_ref().is_some_and(|loss| loss.was_alone);
        run.losses.extend(loss);
        let tries = if run.served.as_ref().is_some_and(|served| served.has_one_try) { 1 } else { self.tries };
        if was_alone && run.losses_alone() >= tries as usize || run.ticket.is_settled() {
            self.finish(index, &run, false);
            return Some(run);
        }
        self.take_off(index, &run);
        self.counts.retried += 1;
        // The server sees to it that other clients have their turns before its next try.
        if was_alone && run.served.is_some() {
            self.discharge(&run);
            return None;
        }
        run.is_suspect = true;
        run.leads = false;
        self.suspects.push_back(run);
        None
    }

    pub fn blame(&mut self, index: usize, why: &Error) {
        self.members[index].blame += 1;
        if self.members[index].blame >= MAX_BLAME {
            self.leave_out(index, Error { message: format!("{MAX_BLAME} times, {}", why.message), ..*why });
        }
    }

    /// A write has no limit of tries, and holds up every later run. So it is the member that is given up.
    pub fn blame_for_write(&mut self, index: usize, why: &Error) {
        self.members[index].lost_writes += 1;
        if self.members[index].lost_writes >= MAX_BLAME {
            self.leave_out(index, Error { message: format!("{MAX_BLAME} times in a write, {}", why.message), ..*why });
        }
    }

    /// Not while a constant is open that was made or written without it.
    pub fn may_come_back(&mut self, index: usize) -> bool {
        self.assets.sweep();
        self.assets.is_whole_for(index)
    }

    /// Gives a member that was left out one more chance, if it may come back.
    pub fn readmit(&mut self, index: usize) -> bool {
        let is_whole = self.may_come_back(index);
        if is_whole {
            self.members[index].phase = Phase::Restarting;
            self.members[index].blame = MAX_BLAME - 1;
        }
        is_whole
    }

    /// Puts a run back in its place in the queue, after a restart that was not its fault. The second time it runs alone
    /// instead, so that it cannot be displaced for ever. Gives it back if it is not wanted.
    pub fn requeue(&mut self, index: usize, mut run: Run) -> Option<Run> {
        if run.ticket.is_settled() || run.is_suspect || std::mem::replace(&mut run.was_displaced, true) {
            return self.retry(index, run, None);
        }
        self.take_off(index, &run);
        self.counts.retried += 1;
        run.leads = false;
        self.waiting.insert(self.waiting.partition_point(|other| other.number < run.number), run);
        None
    }
}
