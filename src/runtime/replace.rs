//! The thread of a restart: it tries replacements for a lost link until one works, or there have been enough.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::instance::Instance;
use super::link::Link;
use super::restart::{Gpu, RESTORING, Restore, keep_standby};
use super::settings::Mode;
use super::state::{State, shut_down};
use super::table::{Entry, Object};
use super::{close, keeper, shutdown, story, stream};
use crate::gate;
use crate::model::error::{Error, Result, Status, error, lost};
use crate::model::id::Kind;
use crate::os::clock::Time;
use crate::os::log::log;

/// The pauses after the failed tries of one restart, which gives up when there are no more.
const PAUSES_MS: [u64; 4] = [50, 100, 200, 400];
/// How long a killed worker may take to end.
const DEATH_LIMIT: Duration = Duration::from_secs(10);

fn retire(link: &mut Link) {
    link.is_retired = true;
    link.begin_teardown();
    if link.channel.has_worker() {
        link.channel.lose(&lost("its worker is no longer needed"));
    }
}

pub struct Restart {
    pub instance: &'static Instance,
    pub ordinal: u32,
}

/// Why a try failed, and whether another could succeed.
struct Setback(Error, bool);

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        let may_pass = !matches!(error.status, Status::Closed | Status::Exiting);
        Self(error, may_pass)
    }
}

impl Restart {
    fn gpu<'a>(&self, state: &'a mut State) -> &'a mut Gpu {
        state.gpus.entry(self.ordinal).or_default()
    }

    pub fn run(&self) {
        let (generation, ordinal, start) = (gate::generation(), self.ordinal, Time::now());
        let mut pauses = PAUSES_MS.into_iter();
        let outcome = loop {
            let tried = self.try_once(pauses.len() == 0);
            // The hook may have forked, and the child's copy of this thread must not go on with the parent's state.
            if gate::generation() != generation {
                return;
            }
            match (tried, pauses.next()) {
                (Ok(()), _) => break Ok(()),
                (Err(Setback(why, true)), Some(pause)) => {
                    log!(Warn, "a try at restarting GPU {ordinal} failed: {}", why.message);
                    let until = Time::after(Duration::from_millis(pause));
                    let stage = format!("another try at restarting, after this failure: {}", why.message);
                    let _ = self.wait(until, &stage, |_| None::<()>);
                }
                (Err(Setback(why, _)), _) if matches!(why.status, Status::Closed | Status::Exiting) => break Err(why),
                (Err(Setback(why, was_retried)), _) => {
                    let tries = if was_retried { format!(" in {} tries", PAUSES_MS.len() + 1) } else { String::new() };
                    break Err(error!(DeviceLost, "GPU {ordinal} could not be restarted{tries}: {}", why.message));
                }
            }
        };
        story::restarted(ordinal, start, &outcome);
        let mut state = self.instance.lock();
        let gpu = self.gpu(&mut state);
        (gpu.is_restarting, gpu.rounds, gpu.candidate) = (false, gpu.rounds + 1, 0);
        gpu.restarts += u64::from(outcome.is_ok());
        gpu.failure = outcome.clone().err();
        for link in state.links.values_mut().filter(|link| link.ordinal == ordinal) {
            link.is_reserved = false;
            link.watches.restart_ended(&outcome);
            link.channel.progress.ring();
        }
        if outcome.is_ok() {
            keep_standby(self.instance, &mut state, ordinal);
        }
        shutdown::conclude_if_unawaited(self.instance, state);
        self.instance.changed.ring();
    }

    /// Waits until `ready` gives something. Gives `None` at the time `until`, and fails at shutdown.
    fn wait<T>(&self, until: Time, stage: &str, mut ready: impl FnMut(&mut State) -> Option<T>) -> Result<Option<T>> {
        loop {
            let ticket = self.instance.changed.ticket();
            let mut state = self.instance.lock();
            gate::check().and_then(|()| state.check_open(state.owner))?;
            let value = ready(&mut state);
            if value.is_some() || until.has_passed() {
                return Ok(value);
            }
            stage.clone_into(&mut self.gpu(&mut state).stage);
            drop(state);
            self.instance.changed.sleep(ticket, until);
        }
    }

    fn try_once(&self, is_last: bool) -> Result<(), Setback> {
        let may_move = self.instance.lock().settings.mode == Mode::Auto;
        let mut must_move = may_move && is_last;
        self.make_way(may_move)?;
        let (key, is_standby) = loop {
            let (key, is_standby) = self.choose(must_move)?;
            let outcome = |state: &mut State| {
                let link = &state.links[&key];
                Some(link.opened.clone()?.map_err(|why| (link.channel.has_worker(), why)))
            };
            match self.wait(Time::NEVER, "the replacement to open the GPU", outcome)? {
                None | Some(Ok(())) => break (key, is_standby),
                Some(Err((false, _))) if may_move => must_move = true,
                Some(Err((false, why))) if why.status == Status::DeviceLost => {
                    let advice = "in-process mode cannot recover from that, so start the process again. A program with \
                                  no CUDA code of its own can use auto or isolated mode";
                    return Err(Setback(error!(DeviceLost, "{}; {advice}", why.message), false));
                }
                Some(Err((.., why))) => return Err(error!(Driver, "the replacement failed: {}", why.message).into()),
            }
        };
        let taken = self.await_deaths(is_standby).and_then(|()| self.take_over(key));
        let restore =
            taken.inspect_err(|_| self.instance.lock().links.get_mut(&key).into_iter().for_each(|l| retire(l)))?;
        let result = restore.map_or(Ok(()), |(restore, device)| self.restore(key, &restore, device));
        // Only now, as the hook may just have been released, and that must not wait for this restart either.
        RESTORING.set(0);
        result
    }

    /// Waits for what must happen to the lost link before another can open.
    fn make_way(&self, may_move: bool) -> Result<(), Setback> {
        let mut state = self.instance.lock();
        state.check_open(state.owner)?;
        let old = self.gpu(&mut state).link;
        let (channel, must_go) = (state.links[&old].channel.clone(), state.links[&old].info.bars_overlap().is_some());
        if must_go && !channel.has_worker() {
            let leftovers = state.table.make_stale(old, old);
            state.link(old).begin_teardown().extend(leftovers);
        }
        drop(state);
        if must_go && channel.has_worker() {
            self.await_deaths(false)?;
        } else if must_go {
            // If it outlasts this, the replacement's error says what is in the way.
            let stage = "the lost context to be released";
            self.wait(Time::after(DEATH_LIMIT), stage, |_| channel.is_gone().then_some(()))?;
        } else if !may_move {
            self.wait(Time::NEVER, "the aborted work to end", |_| (!channel.is_draining()).then_some(()))?;
        }
        Ok(())
    }

    /// Gives the link to try, and whether it was the standby.
    fn choose(&self, must_move: bool) -> Result<(u64, bool)> {
        let state = &mut *self.instance.lock();
        state.check_open(state.owner)?;
        let old = self.gpu(state).link;
        let (old, settings) = (&state.links[&old].channel, &state.settings);
        let must_move = must_move || old.was_aborted() && settings.mode == Mode::Auto;
        let in_worker = must_move || old.has_worker() || settings.wants_worker(self.ordinal);
        let key = if in_worker { std::mem::take(&mut self.gpu(state).standby) } else { 0 };
        let chosen = match state.links.get_mut(&key) {
            Some(link) if !link.channel.is_gone() && !matches!(link.opened, Some(Err(_))) => {
                link.is_standby = false;
                link.channel.progress.ring();
                (key, true)
            }
            dead => {
                dead.into_iter().for_each(|link| retire(link));
                (keeper::start(self.instance, state, self.ordinal, in_worker)?, false)
            }
        };
        self.gpu(state).candidate = chosen.0;
        Ok(chosen)
    }

    /// Killed workers hold GPU memory, and may be running kernels, until they end. A standby takes over without waiting
    /// for the latest, but does wait for any before it, so they cannot pile up.
    fn await_deaths(&self, spares_latest: bool) -> Result<(), Setback> {
        let undead = |state: &mut State| {
            let spared = if spares_latest { self.gpu(state).link } else { 0 };
            let killed = |link: &&Link| link.ordinal == self.ordinal && link.key != spared && link.channel.is_lost();
            let links = state.links.values().map(Box::as_ref);
            links.filter(killed).map(|link| link.channel.worker.load(Relaxed)).find(|&worker| worker != 0)
        };
        let Some(worker) = undead(&mut self.instance.lock()) else { return Ok(()) };
        let what = format!("the killed worker, process {worker}, to end");
        let ended = self.wait(Time::after(DEATH_LIMIT), &what, |state| undead(state).is_none().then_some(()))?;
        let advice = "it may be stuck in the driver, which only a reset of the GPU cures";
        ended.ok_or_else(|| Setback(error!(Timeout, "waited {} s for {what}; {advice}", DEATH_LIMIT.as_secs()), false))
    }

    /// Moves the device's handles to the new link, makes every other handle stale, and has the old link taken down.
    /// Gives the hook to run, if there is one, and a handle for it.
    fn take_over(&self, new: u64) -> Result<Option<(Arc<Restore>, u64)>, Setback> {
        let state = &mut *self.instance.lock();
        state.check_open(state.owner)?;
        let (old, restore) = (self.gpu(state).link, self.gpu(state).restore.clone());
        let (before, after) = (&state.links[&old], &state.links[&new]);
        after.channel.check()?;
        if before.info.uuid != after.info.uuid {
            let why = "its ordinal now means another GPU; see nvidia-smi";
            return Err(Setback(error!(NoDevice, "{why}"), false));
        }
        let predecessor = Arc::downgrade(&before.channel);
        let handle = Entry { link: new, ordinal: self.ordinal, object: Object::Device };
        let restore = restore.map(|restore| state.table.insert(handle).map(|id| (restore, id))).transpose()?;
        (state.link(new).predecessor, state.link(new).is_reserved) = (predecessor, restore.is_some());
        (self.gpu(state).link, self.gpu(state).stage) = (new, "the restore hook to return".to_owned());
        let leftovers = state.table.make_stale(old, new);
        retire(state.link(old));
        state.link(old).begin_teardown().extend(leftovers);
        Ok(restore)
    }

    fn restore(&self, key: u64, restore: &Restore, device: u64) -> Result<(), Setback> {
        let channel = self.instance.lock().links.get(&key).ok_or_else(shut_down)?.channel.clone();
        let generation = gate::generation();
        gate::check()?;
        RESTORING.set(Arc::as_ptr(&channel).addr());
        let result = (restore.run)(device);
        if gate::generation() != generation {
            return Ok(());
        }
        // Work that the hook left running is part of it: a fault there must count as a failed try.
        let finished = if result.is_ok() { stream::wait_for(device, Kind::Device, u32::MAX) } else { Ok(()) };
        let _ = close(device);
        match (finished, result) {
            _ if channel.is_dismissed.load(Relaxed) => {}
            (Err(why), _) if why.status != Status::Closed => channel.lose(&why),
            (_, Err(how)) => channel.lose(&lost(format_args!("the restore hook {how}"))),
            _ => {}
        }
        Ok(channel.check()?)
    }
}
