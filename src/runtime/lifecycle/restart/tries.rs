//! The thread of a restart: it tries replacements for a lost link until one works, or there have been enough.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::json;

use super::durables::bring_on_twins;
use super::{FailedTry, Restart, after_loss, keep_standby};
use crate::diagnostics::log::log;
use crate::diagnostics::trace;
use crate::model::error::{Result, Status, error};
use crate::os::clock::Time;
use crate::runtime::callback;
use crate::runtime::handles::object::{Awaited, Object};
use crate::runtime::handles::table::Entry;
use crate::runtime::instance::gpu::Restore;
use crate::runtime::instance::settings::Mode;
use crate::runtime::instance::state::State;
use crate::runtime::lifecycle::{shutdown, supervisor, twins};
use crate::runtime::link::Link;
use crate::runtime::link::phase::Role;
use crate::{executor, gate};

/// The pauses after the failed tries of one restart, which gives up when there are no more.
const PAUSES_MS: [u64; 4] = [50, 100, 200, 400];
/// How long a killed worker may take to end.
const DEATH_LIMIT: Duration = Duration::from_secs(10);
const UNNEEDED: &str = "its worker is no longer needed";

impl Restart {
    pub fn run(&self) {
        self.pause();
        while let Some((owner, round, time)) = self.run_round() {
            if !self.await_another_round(owner, round, time) {
                return;
            }
        }
    }

    fn pause(&self) {
        let Some(until) = self.gpu(&mut self.instance.lock()).paused_until else { return };
        let stage = "a pause to end, as the device keeps being lost";
        let _ = self.wait(until, stage, |state| self.gpu(state).paused_until.is_none().then_some(()));
        self.gpu(&mut self.instance.lock()).paused_until = None;
    }

    /// After giving up: begins again at `time`, unless the host has done so or shut down by then. It may have done
    /// both, and the slot be another instance's.
    fn await_another_round(&self, owner: u64, round: u64, time: Time) -> bool {
        loop {
            let epoch = self.instance.changed.epoch();
            let mut state = self.instance.lock();
            if gate::is_exiting() || state.check_open(owner).is_err() {
                return false;
            }
            let gpu = self.gpu(&mut state);
            if gpu.is_restarting() || gpu.rounds != round {
                return false;
            }
            if time.has_passed() {
                gpu.restart_stage = Some("the device to restart".to_owned());
                return true;
            }
            drop(state);
            self.instance.changed.sleep(epoch, time);
        }
    }

    /// If another is to follow, gives the arguments for `await_another_round`.
    fn run_round(&self) -> Option<(u64, u64, Time)> {
        let ordinal = self.ordinal;
        let (generation, start) = (gate::generation(), Time::now());
        let mut pauses = PAUSES_MS.into_iter();
        let outcome = loop {
            let tried = self.try_once(pauses.len() == 0);
            // The hook may have forked, and the child's copy of this thread must not go on with the parent's state.
            if gate::generation() != generation {
                return None;
            }
            let Err(FailedTry { why, may_pass }) = tried else { break Ok(()) };
            match pauses.next() {
                Some(pause_ms) if may_pass => {
                    log!(Warn, "a try at restarting GPU {ordinal} failed: {}", why.message);
                    let stage = format!("another try at restarting, after this failure: {}", why.message);
                    let _ = self.wait(Time::after(Duration::from_millis(pause_ms)), &stage, |_| None::<()>);
                }
                _ if matches!(why.status, Status::Closed | Status::Exiting) => break Err(why),
                _ => {
                    let tries = if may_pass { format!(" in {} tries", PAUSES_MS.len() + 1) } else { String::new() };
                    break Err(error!(DeviceLost, "GPU {ordinal} could not be restarted{tries}: {}", why.message));
                }
            }
        };
        log_restart(ordinal, start, &outcome);
        self.finish(&outcome)
    }

    fn finish(&self, outcome: &Result<()>) -> Option<(u64, u64, Time)> {
        let mut state = self.instance.lock();
        let owner = state.owner;
        let is_curable = state.settings.mode != Mode::InProcess || executor::check_usable_here(self.ordinal).is_ok();
        let gpu = self.gpu(&mut state);
        gpu.restart_stage = None;
        gpu.candidate = 0;
        gpu.rounds += 1;
        gpu.restarts += u64::from(outcome.is_ok());
        gpu.failure = outcome.clone().err();
        if outcome.is_ok() {
            gpu.pace.note_success();
            gpu.restarted_at = Some(Time::now());
        }
        let goes_on = outcome.is_err() && gpu.is_automatic && is_curable;
        let another = goes_on.then(|| (owner, gpu.rounds, Time::after(gpu.pace.after_giving_up())));
        for link in state.links.values_mut().filter(|link| link.ordinal == self.ordinal) {
            if link.role == Role::Restoring {
                link.role = Role::Serving;
            }
            link.watches.fire(Awaited::RestartEnd, outcome);
            link.channel.progress.ring();
        }
        if outcome.is_ok() {
            keep_standby(self.instance, &mut state, self.ordinal);
        }
        shutdown::note_ended(self.instance, state);
        another
    }

    fn try_once(&self, is_last: bool) -> Result<(), FailedTry> {
        let may_move = self.instance.lock().settings.mode == Mode::Auto;
        let has_stray_writes = self.make_way(may_move)?;
        let (key, was_standby) = self.open_replacement(may_move, may_move && is_last)?;
        let taken_over = self
            .await_deaths(was_standby && !has_stray_writes)
            .and_then(|()| self.await_twins(key))
            .and_then(|()| self.take_over(key));
        if taken_over.is_err() {
            twins::close_all(self.instance, key);
            if let Some(link) = self.instance.lock().links.get_mut(&key) {
                link.retire(UNNEEDED);
            }
        }
        if let Some((restore, device)) = taken_over? {
            let restored = self.run_hook(key, &restore, device);
            // This may release the hook, and the host's code for that is under the hook's rules too.
            drop(restore);
            callback::finish();
            restored?;
        }
        self.await_restorers(key)
    }

    /// Waits for what must happen to the lost link before another can open. Says whether a write of its to
    /// durable or pinned memory may yet land.
    fn make_way(&self, may_move: bool) -> Result<bool, FailedTry> {
        let mut state = self.instance.lock();
        state.check_open(state.owner)?;
        let old = self.gpu(&mut state).link;
        let channel = state.links[&old].channel.clone();
        let has_stray_writes = self.judge_durables(&mut state, old);
        let must_go_first = state.links[&old].info.bars_overlap().is_some();
        if must_go_first && !channel.has_worker() {
            let leftovers = state.table.make_stale(old, old);
            state.link(old).begin_closing();
            state.link(old).leftovers.extend(leftovers);
        }
        drop(state);
        if must_go_first && channel.has_worker() {
            self.await_deaths(false)?;
        } else if must_go_first {
            // If it outlasts this, the replacement's error says what is in the way.
            let stage = "the lost context to be released";
            self.wait(Time::after(DEATH_LIMIT), stage, |_| channel.is_gone().then_some(()))?;
        } else if !may_move {
            self.wait(Time::NEVER, "the aborted work to end", |_| (!channel.is_draining()).then_some(()))?;
        }
        Ok(has_stray_writes)
    }

    /// Gives the key of a link that has opened, and whether it was the standby. `may_move` allows a worker in place of
    /// an executor in this process, and `must_move` demands one.
    fn open_replacement(&self, may_move: bool, mut must_move: bool) -> Result<(u64, bool), FailedTry> {
        loop {
            let (key, was_standby) = self.choose(must_move)?;
            let outcome = |state: &mut State| {
                let link = &state.links[&key];
                Some((link.opened()?.clone(), link.channel.has_worker()))
            };
            let Some((Err(why), in_worker)) = self.wait(Time::NEVER, "the replacement to open the GPU", outcome)?
            else {
                return Ok((key, was_standby));
            };
            if !in_worker && may_move {
                must_move = true;
            } else if !in_worker && why.status == Status::DeviceLost {
                let advice = "in-process mode cannot recover from that, so start the process again. A program with no \
                              CUDA code of its own can use auto or isolated mode";
                return Err(FailedTry::for_good(error!(DeviceLost, "{}; {advice}", why.message)));
            } else {
                return Err(error!(Driver, "the replacement failed: {}", why.message).into());
            }
        }
    }

    /// Takes the standby, or else starts a link. Gives its key, and whether it was the standby.
    fn choose(&self, must_move: bool) -> Result<(u64, bool)> {
        let state = &mut *self.instance.lock();
        state.check_open(state.owner)?;
        let old = self.gpu(state).link;
        let old = &state.links[&old].channel;
        let in_worker = must_move
            || old.has_worker()
            || old.was_aborted() && state.settings.mode == Mode::Auto
            || state.settings.wants_worker(self.ordinal);
        let standby = if in_worker { std::mem::take(&mut self.gpu(state).standby) } else { 0 };
        if let Some(link) = state.links.get_mut(&standby) {
            if !link.channel.is_gone() && !link.has_failed_to_open() {
                link.role = Role::Serving;
                link.channel.progress.ring();
                self.gpu(state).candidate = standby;
                return Ok((standby, true));
            }
            link.retire(UNNEEDED);
        }
        let key = supervisor::start(self.instance, state, self.ordinal, in_worker, after_loss)?;
        self.gpu(state).candidate = key;
        Ok((key, false))
    }

    /// Killed workers hold GPU memory, and may be running kernels, until they end. A standby takes over without waiting
    /// for the latest, but does wait for any before it, so they cannot pile up.
    fn await_deaths(&self, skips_latest: bool) -> Result<(), FailedTry> {
        let dying = |state: &mut State| {
            let skipped = if skips_latest { self.gpu(state).link } else { 0 };
            let killed = |link: &&Link| link.ordinal == self.ordinal && link.key != skipped && link.channel.is_lost();
            let links = state.links.values().map(Box::as_ref);
            links.filter(killed).map(|link| link.channel.worker.load(Relaxed)).find(|&worker| worker != 0)
        };
        let Some(worker) = dying(&mut self.instance.lock()) else { return Ok(()) };
        let what = format!("the killed worker, process {worker}, to end");
        if self.wait(Time::after(DEATH_LIMIT), &what, |state| dying(state).is_none().then_some(()))?.is_none() {
            let advice = "it may be stuck in the driver, which only a reset of the GPU cures";
            return Err(FailedTry::for_good(error!(
                Timeout,
                "waited {} s for {what}; {advice}",
                DEATH_LIMIT.as_secs()
            )));
        }
        Ok(())
    }

    /// Moves the device's handles to the new link, makes every other handle stale, and has the old link taken down.
    /// Gives the hook to run, if there is one, and a handle for it.
    fn take_over(&self, new: u64) -> Result<Option<(Arc<Restore>, u64)>, FailedTry> {
        let state = &mut *self.instance.lock();
        state.check_open(state.owner)?;
        let old = self.gpu(state).link;
        let (before, after) = (&state.links[&old], &state.links[&new]);
        after.channel.check()?;
        if before.info.uuid != after.info.uuid {
            return Err(FailedTry::for_good(error!(NoDevice, "its ordinal now means another GPU; see nvidia-smi")));
        }
        let predecessor = Arc::downgrade(&before.channel);
        let mut hook = None;
        if let Some(restore) = self.gpu(state).restore.clone() {
            let device = state.table.insert(Entry { link: new, ordinal: self.ordinal, object: Object::Device })?;
            state.link(new).role = Role::Restoring;
            hook = Some((restore, device));
        }
        state.link(new).predecessor = predecessor;
        state.link(new).durable.first_position = state.link(old).durable.next_first_position;
        self.gpu(state).link = new;
        self.gpu(state).restart_stage = Some("the restore hook to return".to_owned());
        let leftovers = state.table.make_stale(old, new);
        state.link(old).retire(UNNEEDED);
        state.link(old).leftovers.extend(leftovers);
        bring_on_twins(state, new);
        Ok(hook)
    }
}

fn log_restart(ordinal: u32, since: Time, outcome: &Result<()>) {
    match outcome {
        Ok(()) => log!(Info, "restarted GPU {ordinal} in {} ms", since.elapsed().as_millis()),
        Err(why) if why.status == Status::DeviceLost => log!(Error, "{}", why.message),
        Err(why) => log!(Info, "gave up restarting GPU {ordinal}: {}", why.message),
    }
    trace::span("restart", since, || json!({ "gpu": ordinal, "failure": outcome.as_ref().err().map(|e| &e.message) }));
}
