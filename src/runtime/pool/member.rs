//! A member's thread: it opens the device, keeps runs in flight on it, and restarts it when it is lost.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Weak};

use super::Pool;
use super::asset::{Asset, Installed, load_on};
use super::batch::Batch;
use super::globals::Globals;
use super::job::Run;
use super::plan::{Kit, SHUTTLE};
use super::schedule::{MEMBER_BYTES, Schedule, Task};
use super::seat::{Loss, Phase};
use super::slot::Slot;
use crate::executor::{Channel, RESTART_ADVICE};
use crate::model::error::{Error, Result, Status, error, lost};
use crate::model::id::Kind;
use crate::os::bell::Ticket;
use crate::os::clock::Time;
use crate::os::log::log;
use crate::os::{lock, thread};
use crate::runtime::instance::Instance;
use crate::runtime::requests::channel_of;
use crate::runtime::{close, device, restart};

pub struct Member {
    /// The ids of its instance, and of its device once that is open.
    pub instance: u64,
    pub device: AtomicU64,
    ordinal: u32,
    is_poked: AtomicBool,
    is_asleep: AtomicBool,
    /// It sleeps on this channel's bell, which the end of a run also rings.
    channel: Mutex<Weak<Channel>>,
}

impl Member {
    pub fn new(instance: u64, ordinal: u32) -> Self {
        let (device, is_poked, is_asleep, channel) = Default::default();
        Self { instance, device, ordinal, is_poked, is_asleep, channel }
    }

    /// Has it look at the schedule.
    pub fn poke(&self) {
        if !self.is_poked.swap(true, SeqCst) && self.is_asleep.load(SeqCst) {
            lock(&self.channel).upgrade().into_iter().for_each(|channel| channel.progress.ring());
        }
    }

    /// Whether it has been poked since it last asked.
    pub fn take_poke(&self) -> bool {
        self.is_poked.load(SeqCst) && self.is_poked.swap(false, SeqCst)
    }

    /// Sleeps unless it has been poked, or `arm` says that a run has finished.
    pub fn sleep(&self, channel: &Channel, ticket: Ticket, arm: impl FnOnce() -> bool) {
        self.is_asleep.store(true, SeqCst);
        if !self.is_poked.load(SeqCst) && !arm() {
            channel.progress.sleep(ticket, Time::NEVER);
        }
        self.is_asleep.store(false, SeqCst);
    }
}

/// A member from one open or restart to the next loss.
struct Shift<'a> {
    pool: &'a Pool,
    index: usize,
    device: u64,
    kit: Kit,
    globals: Globals,
    slots: Vec<Slot>,
    /// Runs that have been taken from the schedule, and have no slot yet.
    taken: VecDeque<Batch>,
    /// Kept for its capacity.
    finished: Vec<(Run, Result<Vec<u8>>)>,
    /// It is loading or allocating, with no run in flight. So a failure now is the member's own.
    is_setting_up: bool,
}

pub fn run(pool: &Pool, index: usize) {
    let member = &pool.members[index];
    let why = match device::open(member.instance, member.ordinal) {
        Ok(device) => work(pool, index, device),
        Err(why) => why,
    };
    pool.update(|schedule| schedule.leave_out(index, why));
}

/// Gives the reason for stopping.
fn work(pool: &Pool, index: usize, device: u64) -> Error {
    pool.members[index].device.store(device, SeqCst);
    // It is known even if the device has already been lost.
    let info =
        Instance::of(device, Kind::Device).and_then(|instance| Ok(instance.lock().device(device)?.0.info.clone()));
    pool.lock().seats[index].info = info.ok();
    loop {
        let (kit, globals, slots, taken, finished) = Default::default();
        let mut shift = Shift { pool, index, device, kit, globals, slots, taken, finished, is_setting_up: true };
        let Err(cause) = shift.serve();
        shift.hand_back(&cause);
        if pool.is_ending() {
            return cause;
        }
        log!(Warn, "a member of a pool stopped: {}", cause.message);
        let _ = channel(device).map(|channel| channel.lose(&cause));
        if matches!(pool.lock().seats[index].phase, Phase::Out(_)) {
            return cause;
        }
        if let Err(why) = restart::restart(device, u32::MAX) {
            let cause = cause.message.trim_end_matches(RESTART_ADVICE);
            return Error { message: format!("{}. Before that, {cause}", why.message), ..why };
        }
    }
}

fn channel(device: u64) -> Result<Arc<Channel>> {
    channel_of(Instance::of(device, Kind::Device)?, device)
}

impl Shift<'_> {
    /// Goes on until the device is lost, or the member is needed no more.
    fn serve(&mut self) -> Result<Infallible> {
        let (pool, index) = (self.pool, self.index);
        let (member, channel) = (&pool.members[index], channel(self.device)?);
        *lock(&member.channel) = Arc::downgrade(&channel);
        let (module, kernels) = load_on(self.device, SHUTTLE)?;
        self.kit.shuttle_module = module;
        self.kit.shuttle = kernels.first().ok_or_else(|| lost("cuhold's own module has no kernel"))?.function;
        pool.update(|schedule| schedule.set_phase(index, Phase::Ready));
        self.is_setting_up = false;
        member.poke();

        let mut last_change = Time::now();
        loop {
            let ticket = channel.progress.ticket();
            let mut changed = self.collect()?;
            channel.check()?;
            if member.take_poke() {
                changed |= self.follow_schedule()?;
            }
            if changed {
                last_change = Time::now();
            } else if last_change.elapsed() < thread::spin_time() {
                thread::relax(last_change.elapsed());
            } else {
                member.sleep(&channel, ticket, || self.slots.iter().any(Slot::arm));
            }
        }
    }

    /// Does what the schedule has for it, and says whether there was anything.
    ///
    /// Here and in `collect`, runs go many at a time: the schedule's memory must come from the callers' cores each time.
    fn follow_schedule(&mut self) -> Result<bool> {
        let (pool, index) = (self.pool, self.index);
        let asset = pool.update(|schedule| {
            match &schedule.seats[index].phase {
                Phase::Out(why) => return Err(why.clone()),
                _ if pool.is_ending() => return Err(error!(Closed, "the pool was closed")),
                _ => {}
            }
            loop {
                match schedule.next(index) {
                    Some(Task::Start(batch)) => self.taken.push_back(batch),
                    Some(Task::Install(number, asset)) => return Ok(Some((number, asset))),
                    None => return Ok(None),
                }
            }
        })?;
        let any = asset.is_some() || !self.taken.is_empty();
        asset.into_iter().try_for_each(|(number, asset)| self.install(number, &asset))?;
        while let Some(batch) = self.taken.pop_front() {
            self.start(batch)?;
        }
        Ok(any)
    }

    fn install(&mut self, number: u32, asset: &Asset) -> Result<()> {
        self.drop_withdrawn();
        match asset.install(number, self.device, &mut self.globals) {
            Ok(installed) => self.kit.installed.extend(installed.map(|installed| (number, installed))),
            Err(why) => {
                self.globals.remove(number);
                self.is_setting_up = !asset.refuse(&why);
                if self.is_setting_up || why.status == Status::DeviceLost {
                    return Err(why);
                }
            }
        }
        self.pool.update(|schedule| (schedule.seats[self.index].installed, schedule.has_news) = (number, true));
        Ok(())
    }

    /// Closes the assets whose calls have failed, on another member or by a timeout.
    fn drop_withdrawn(&mut self) {
        let schedule = self.pool.lock();
        let numbers = self.kit.installed.keys().copied().chain(self.globals.numbers());
        let withdrawn: Vec<u32> = numbers.filter(|number| !schedule.assets.contains_key(number)).collect();
        drop(schedule);
        for number in withdrawn {
            self.globals.remove(number);
            let _ = self.kit.installed.remove(&number).map(|gone| close(gone.id()));
        }
    }

    fn start(&mut self, mut batch: Batch) -> Result<()> {
        if let Err(why) = self.globals.hold(self.device, &batch[0].values) {
            self.taken.push_front(batch);
            self.is_setting_up = true;
            return Err(why);
        }
        let launched = self.find_slot(&batch).and_then(|at| self.slots[at].launch(&mut batch, &mut self.kit));
        let is_idle = self.slots.iter().all(Slot::is_free);
        match launched {
            Ok(()) => {}
            // A run may fit once it is alone.
            Err(why) if why.status == Status::OutOfMemory && (!is_idle || batch.len() > 1) => self.retry_alone(batch),
            // The device is healthy, so it is this run that cannot be given what it needs.
            Err(why) if channel(self.device).is_ok() => {
                self.finished.extend(batch.into_iter().map(|run| (run, Err(why.clone()))));
                self.deliver();
            }
            Err(why) => {
                self.taken.push_front(batch);
                self.is_setting_up = is_idle;
                return Err(why);
            }
        }
        Ok(())
    }

    fn retry_alone(&self, runs: Vec<Run>) {
        let retry = |schedule: &mut Schedule| -> Vec<Run> {
            runs.into_iter().filter_map(|run| schedule.retry(self.index, run, None)).collect()
        };
        self.pool.update(retry);
    }

    fn find_slot(&mut self, batch: &Batch) -> Result<usize> {
        if let Some(at) = self.slots.iter().position(|slot| slot.is_free() && slot.fits(batch)) {
            return Ok(at);
        }
        if !self.slots.iter().any(Slot::is_free) {
            self.slots.push(Slot::new(self.device)?);
        }
        let at = self.slots.iter().position(Slot::is_free).expect("one is free");
        let is_crowded = self.slots.iter().map(Slot::bytes).sum::<u64>() + batch[0].layout.bytes > MEMBER_BYTES;
        if is_crowded || self.slots[at].make_room(self.device, batch).is_err() {
            self.slots.iter_mut().filter(|slot| slot.is_free()).for_each(Slot::free_memory);
            self.slots[at].make_room(self.device, batch)?;
        }
        Ok(at)
    }

    /// Delivers the runs that have finished, and says whether there were any.
    fn collect(&mut self) -> Result<bool> {
        let mut doubtful = Vec::new();
        let result = self.slots.iter_mut().try_for_each(|slot| slot.collect(&mut self.finished, &mut doubtful));
        if !doubtful.is_empty() {
            self.retry_alone(doubtful);
        }
        let any = !self.finished.is_empty();
        any.then(|| self.deliver());
        result.map(|()| any)
    }

    fn deliver(&mut self) {
        self.pool.update(|schedule| {
            self.finished.iter().for_each(|(run, outcome)| schedule.finish(self.index, run, outcome.is_ok()));
        });
        self.finished.drain(..).for_each(|(run, outcome)| run.ticket.settle(outcome));
        self.globals.trim();
    }

    /// Gives the unfinished runs back to the schedule, and closes what the shift made.
    fn hand_back(mut self, cause: &Error) {
        let mut runs: Vec<Run> = self.slots.iter_mut().flat_map(Slot::take_batch).collect();
        let was_alone = runs.len() == 1 && self.taken.is_empty();
        runs.extend(self.taken.drain(..).flatten());
        runs.sort_by_key(|run| run.number);
        let condemned: Vec<Run> = self.pool.update(|schedule| {
            let (member, successes) = (self.index, schedule.seats[self.index].successes);
            let loss = Loss { member, was_alone, successes, uncleared: runs.len().into() };
            let loss = (!self.is_setting_up).then(|| Arc::new(loss));
            if self.is_setting_up {
                schedule.blame(self.index, cause);
            }
            schedule.set_phase(self.index, Phase::Restarting);
            runs.into_iter().filter_map(|run| schedule.retry(self.index, run, loss.clone())).collect()
        });
        for run in condemned {
            let tries = run.losses_alone();
            let why = cause.message.trim_end_matches(RESTART_ADVICE);
            run.ticket.settle(Err(error!(
                DeviceLost,
                "the run lost its device in each of {tries} tries alone, and so is not run again. The last time, {why}"
            )));
        }
        self.slots.into_iter().for_each(Slot::close);
        self.globals.close();
        self.kit.installed.values().map(Installed::id).chain([self.kit.shuttle_module]).for_each(|id| drop(close(id)));
    }
}
