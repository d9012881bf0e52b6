//! Keeping runs in flight on a member, from one open or restart to the next loss.

mod hand_back;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use super::globals::Globals;
use super::install::{install, write};
use super::loaded::Loaded;
use super::workspace::{Finished, Workspace};
use super::workspaces::Workspaces;
use crate::model::error::{Result, Status, error, lost};
use crate::os::clock::Time;
use crate::os::patience::Patience;
use crate::os::thread;
use crate::pool::data::run::Run;
use crate::pool::schedule::assets::Wanted;
use crate::pool::schedule::batch::Batch;
use crate::pool::schedule::member_state::Phase;
use crate::pool::schedule::{Schedule, Task};
use crate::pool::state::{Pool, SERVED_LIMIT, UNWANTED_LIMIT};
use crate::runtime::ops::sequence::Progress;

/// While it has runs in flight or much memory, it looks so often for what is no longer wanted.
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub struct Runner<'a> {
    pool: &'a Pool,
    index: usize,
    device: u64,
    loaded: &'a mut Loaded,
    globals: Globals,
    workspaces: Workspaces,
    /// Runs that have been taken from the schedule, and have no workspace yet.
    taken: VecDeque<Batch>,
    /// Those whose memory is being pinned.
    unpinned: Vec<Batch>,
    /// Once it has begun to serve.
    progress: Option<Progress>,
    /// Kept for its capacity.
    finished: Vec<Finished>,
    /// It is loading or allocating, with no run in flight. So a failure now is the member's own.
    is_setting_up: bool,
    /// It is ending to get rid of a run that no one wants, which is no other run's fault.
    is_evicting: bool,
}

impl<'a> Runner<'a> {
    pub fn new(pool: &'a Pool, index: usize, device: u64, loaded: &'a mut Loaded) -> Self {
        Self {
            pool,
            index,
            device,
            loaded,
            globals: Default::default(),
            workspaces: Default::default(),
            taken: Default::default(),
            unpinned: Vec::new(),
            progress: None,
            finished: Default::default(),
            is_setting_up: true,
            is_evicting: false,
        }
    }

    /// Goes on until the device is lost, or the member is needed no more.
    pub fn serve(&mut self) -> Result<Infallible> {
        let (pool, index) = (self.pool, self.index);
        let member = &pool.members[index];
        let progress = Progress::of(self.device)?;
        *member.progress.lock() = Some(progress.clone());
        self.progress = Some(progress.clone());
        self.loaded.refresh(self.device)?;
        pool.update(|schedule| {
            if let Phase::Restarting = schedule.members[index].phase {
                schedule.note_restart();
            }
            schedule.set_phase(index, Phase::Ready);
        });
        self.is_setting_up = false;
        member.wake();

        let mut last_change = Time::now();
        let mut last_look = last_change;
        let mut next_look = Time::NEVER;
        let mut patience = Patience::default();
        loop {
            let epoch = progress.bell().epoch();
            let mut changed = self.collect()?;
            if changed {
                patience.note(last_change.elapsed());
            }
            // Before the check, so that runs whose pinning lost the device are still among the unpinned.
            let has_pinned = self.workspaces.pins.collect();
            progress.check()?;
            let is_woken = member.take_wake_up();
            if has_pinned {
                self.taken.extend(self.unpinned.drain(..));
            }
            if is_woken || !self.taken.is_empty() {
                changed |= self.follow_schedule()?;
            }
            let now = Time::now();
            if now >= next_look {
                self.check_wanted(&progress)?;
                let has_more =
                    self.workspaces.look(self.device, std::mem::replace(&mut last_look, now), &pool.staging)?;
                next_look = if has_more { Time::after(LOOK_EVERY) } else { Time::NEVER };
            }
            if (changed || is_woken) && next_look == Time::NEVER {
                next_look = Time::after(LOOK_EVERY);
            }
            let spin_time = if self.workspaces.is_idle() { thread::spin_time() } else { patience.spin_time() };
            if changed {
                last_change = now;
            // Large runs take so long that polling would cost a core, and gain little.
            } else if last_change.elapsed() < spin_time && !self.workspaces.has_only_large_runs() {
                thread::relax(last_change.elapsed());
            } else {
                member.sleep(progress.bell(), epoch, next_look, || self.workspaces.iter().any(Workspace::arm));
            }
        }
    }

    /// Fails if a cancelled run or a client's has stayed too long on the GPU, and a restart could remove it.
    fn check_wanted(&mut self, progress: &Progress) -> Result<()> {
        // This comes first, or a client would escape blame by cancelling.
        let mut served = self.workspaces.iter().filter_map(Workspace::served_since);
        if progress.has_worker() && !self.pool.has_watchdog && served.any(|since| since.elapsed() >= SERVED_LIMIT) {
            let seconds = SERVED_LIMIT.as_secs();
            return Err(lost(format_args!(
                "it hung: a client's run took {seconds} s, and there is no hang_timeout_ms"
            )));
        }
        let is_overdue = |since: Time| since.elapsed() >= UNWANTED_LIMIT;
        self.is_evicting =
            progress.has_worker() && self.workspaces.iter().filter_map(Workspace::unwanted_since).any(is_overdue);
        if self.is_evicting {
            let seconds = UNWANTED_LIMIT.as_secs();
            return Err(lost(format_args!("a run was still on the GPU {seconds} s after it was cancelled")));
        }
        Ok(())
    }

    /// Does what the schedule has for it, and says whether there was anything.
    ///
    /// Here and in `collect` it moves many runs under one lock, since each locking fetches the schedule's memory from
    /// the callers' cores.
    fn follow_schedule(&mut self) -> Result<bool> {
        let (pool, index) = (self.pool, self.index);
        let task = pool.update(|schedule| {
            match &schedule.members[index].phase {
                Phase::Out(why) => return Err(why.clone()),
                _ if pool.is_ending() => return Err(error!(Closed, "the pool was closed")),
                _ => {}
            }
            loop {
                match schedule.next(index) {
                    Some(Task::Start(batch)) => self.taken.push_back(batch),
                    other => return Ok(other),
                }
            }
        })?;
        let any = task.is_some() || !self.taken.is_empty();
        match task {
            Some(Task::Install(revision, wanted)) => self.install(revision, &wanted)?,
            Some(Task::Write(piece, constant)) => {
                match write(&piece, &constant, self.device, self.loaded, &mut self.globals) {
                    Ok(()) => pool.update(|schedule| schedule.end_write(index, &piece)),
                    Err(why) if why.status == Status::Stale => pool.update(|it| it.assets.make_stale(constant.number)),
                    Err(why) => {
                        pool.update(|schedule| schedule.blame_for_write(index, &why));
                        return Err(why);
                    }
                }
            }
            Some(Task::Prepare(count)) => {
                // What it cannot make now, a run will ask for.
                let _ = self.workspaces.prepare(self.device, count);
                pool.update(|schedule| {
                    schedule.members[index].must_prepare = false;
                    schedule.has_news = true;
                });
            }
            Some(Task::Trim) => {
                self.workspaces.trim(self.device, &pool.staging)?;
                pool.update(|schedule| schedule.end_trim(index));
            }
            _ => {}
        }
        while let Some(batch) = self.taken.pop_front() {
            self.start(batch)?;
        }
        Ok(any)
    }

    /// Closes what is not wanted any more, and then adds what is missing.
    fn install(&mut self, revision: u64, wanted: &[Wanted]) -> Result<()> {
        let wanted = Vec::from_iter(wanted.iter().filter(|it| !it.asset.is_refused()));
        let version_of =
            |number| wanted.binary_search_by_key(&number, |it| it.number).ok().map(|at| wanted[at].version);
        for number in Vec::from_iter(self.globals.numbers().filter(|&number| version_of(number).is_none())) {
            self.globals.remove(number);
        }
        self.loaded.retain(|number, version, _| version_of(number) == Some(version));
        self.loaded.revision = revision;
        for &wanted in &wanted {
            let Err(why) = install(wanted, self.device, self.loaded, &mut self.globals) else { continue };
            self.globals.remove(wanted.number);
            self.loaded.retain(|number, _, _| number != wanted.number);
            self.is_setting_up = !wanted.asset.refuse(&why);
            if self.is_setting_up || why.status == Status::DeviceLost {
                return Err(why);
            }
        }
        let is_gone = |it: &&&Wanted| {
            it.contents.is_some() && self.loaded.get(it.number).is_err_and(|why| why.status == Status::Stale)
        };
        self.pool.update(|schedule| {
            wanted.iter().filter(is_gone).for_each(|constant| schedule.assets.make_stale(constant.number));
            schedule.members[self.index].revision = revision;
            schedule.members[self.index].is_installing = false;
            schedule.has_news = true;
        });
        Ok(())
    }

    fn start(&mut self, mut batch: Batch) -> Result<()> {
        if let Err(why) = self.globals.hold(self.device, &batch[0].values) {
            self.taken.push_front(batch);
            self.is_setting_up = true;
            return Err(why);
        }
        let has_gpu = batch[0].needs_gpu;
        let launched = self.workspaces.launch(self.device, &mut batch, self.loaded, &self.pool.staging);
        if let Ok(false) = launched {
            self.unpinned.push(batch);
            return Ok(());
        }
        if has_gpu {
            self.pool.update(|schedule| schedule.end_turn(self.index));
        }
        let is_idle = self.workspaces.is_idle();
        match launched {
            Ok(_) => {}
            // A run may fit once it is alone.
            Err(why) if why.status == Status::OutOfMemory && (!is_idle || batch.len() > 1) => self.retry_alone(batch),
            Err(why) if why.status == Status::OutOfMemory && !has_gpu && self.pool.lock().has_neighbour(self.index) => {
                batch[0].needs_gpu = true;
                self.retry_alone(batch);
            }
            // The device is healthy, so it is this run that cannot be given what it needs.
            Err(why) if Progress::of(self.device).is_ok() => {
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
        // Those that are not wanted any more are dropped outside the lock.
        self.pool.update(retry);
    }

    /// Delivers the runs that have finished, and says whether there were any.
    fn collect(&mut self) -> Result<bool> {
        let mut doubtful = Vec::new();
        let result = self.workspaces.collect(&mut self.finished, &mut doubtful);
        if !doubtful.is_empty() {
            self.retry_alone(doubtful);
        }
        let any = !self.finished.is_empty();
        if any {
            self.deliver();
        }
        result.map(|()| any)
    }

    fn deliver(&mut self) {
        self.pool.update(|schedule| {
            self.finished.iter().for_each(|(run, outcome)| schedule.finish(self.index, run, outcome.is_ok()));
        });
        self.finished.drain(..).for_each(|(run, outcome)| run.ticket.settle(outcome));
        self.globals.trim();
    }
}
