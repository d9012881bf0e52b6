//! What becomes of a runner's runs when it stops.

use std::sync::Arc;

use super::Runner;
use crate::model::error::{Error, error};
use crate::model::loss::{damages_memory, without_advice};
use crate::pool::data::run::{Loss, Run};
use crate::pool::schedule::member_state::Phase;

impl Runner<'_> {
    /// Gives the unfinished runs back to the schedule, and closes what it made for them. Says whether there were any.
    pub fn hand_back(mut self, cause: &Error) -> bool {
        let mut runs = Vec::new();
        if let Some(progress) = &self.progress {
            runs = self.workspaces.take_runs(progress, &self.pool.staging);
        }
        // Pinning may be what lost the device, so it counts as part of a try.
        runs.extend(self.unpinned.drain(..).flatten());
        let was_alone = runs.len() == 1 && self.taken.is_empty();
        runs.extend(self.taken.drain(..).flatten());
        runs.sort_by_key(|run| run.number);
        let had_runs = !runs.is_empty();
        let given_up: Vec<Run> = self.pool.update(|schedule| {
            let member = self.index;
            let successes = schedule.members[self.index].successes;
            let loss = Loss { member, was_alone, successes, uncleared: runs.len().into() };
            let loss = (!self.is_setting_up).then(|| Arc::new(loss));
            if self.is_setting_up {
                schedule.blame(self.index, cause);
            }
            if damages_memory(&cause.message) {
                schedule.assets.condemn_copies_of(self.index);
            }
            if !self.pool.is_ending() {
                schedule.note_loss(&error!(DeviceLost, "{}", without_advice(&cause.message)));
            }
            schedule.set_phase(self.index, Phase::Restarting);
            let put_back = |run| {
                if self.is_evicting {
                    schedule.requeue(self.index, run)
                } else {
                    schedule.retry(self.index, run, loss.clone())
                }
            };
            runs.into_iter().filter_map(put_back).collect()
        });
        for run in given_up {
            let tries = run.losses_alone();
            let why = without_advice(&cause.message);
            run.ticket.settle(Err(error!(
                DeviceLost,
                "the run lost its device in each of {tries} tries alone, and so is not run again. The last time, {why}"
            )));
        }
        drop(self.workspaces);
        self.globals.close();
        had_runs
    }
}
