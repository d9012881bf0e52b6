//! A member's thread: it opens the device, keeps runs in flight on it, and restarts it when it is lost.

mod area;
mod flight;
mod globals;
mod install;
mod loaded;
mod pins;
mod plan;
mod runner;
mod workspace;
mod workspaces;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use self::loaded::Loaded;
use self::runner::Runner;
use super::schedule::member_state::Phase;
use super::state::Pool;
use crate::diagnostics::log::log;
use crate::model::error::{Error, Result};
use crate::model::loss::without_advice;
use crate::model::pace::Pace;
use crate::os::clock::Time;
use crate::runtime::ops::sequence::Progress;
use crate::runtime::ops::{self, device, restart};

struct MemberThread<'a> {
    pool: &'a Pool,
    index: usize,
    loaded: Loaded,
    pace: Pace,
}

pub fn run(pool: &Pool, index: usize) {
    let mut thread = MemberThread { pool, index, loaded: Loaded::default(), pace: Pace::default() };
    let mut opened = thread.open();
    loop {
        let why = opened.map_or_else(|why| why, |device| thread.work(device));
        pool.update(|schedule| schedule.leave_out(index, why));
        let Some(device) = thread.come_back() else { return };
        opened = Ok(device);
    }
}

impl MemberThread<'_> {
    /// Gives the device, opened or restarted.
    fn open(&self) -> Result<u64> {
        let member = &self.pool.members[self.index];
        if let device @ 1.. = member.device.load(SeqCst) {
            return restart::restart(device, u32::MAX).map(|()| device);
        }
        let ordinal = self.pool.lock().members[self.index].ordinal;
        let device = ops::open(member.instance, ordinal)?;
        member.device.store(device, SeqCst);
        let info = device::last_known_properties(device).ok();
        self.pool.lock().members[self.index].info = info;
        Ok(device)
    }

    /// Gives the reason for stopping.
    fn work(&mut self, device: u64) -> Error {
        let Self { pool, index, .. } = *self;
        let successes = || pool.lock().members[index].successes;
        loop {
            let (start, successes_before) = (Time::now(), successes());
            let mut runner = Runner::new(pool, index, device, &mut self.loaded);
            let Err(cause) = runner.serve();
            *pool.members[index].progress.lock() = None;
            // The runner may have stopped for a reason of its own, and only a lost device can be restarted.
            if !pool.is_ending()
                && let Ok(progress) = Progress::of(device)
            {
                progress.lose(&cause);
            }
            let had_runs = runner.hand_back(&cause);
            if pool.is_ending() {
                return cause;
            }
            log!(Warn, "a member of a pool stopped: {}", cause.message);
            if successes() != successes_before {
                self.pace = Pace::default();
            }
            if matches!(pool.lock().members[index].phase, Phase::Out(_)) {
                return cause;
            }
            // A run that loses its device has its own limit of tries, and a pause would only hold up the others.
            let pause = if had_runs { Duration::ZERO } else { self.pace.after_loss(start.elapsed()) };
            if !self.rest(pause) {
                return cause;
            }
            if let Err(why) = self.open() {
                let cause = without_advice(&cause.message);
                return Error { message: format!("{}. Before that, {cause}", why.message), ..why };
            }
        }
    }

    /// For a member that is left out: tries again after growing pauses. Gives `None` if the pool ends first.
    fn come_back(&mut self) -> Option<u64> {
        let Self { pool, index, .. } = *self;
        // It would otherwise keep alive what the host closes meanwhile.
        self.loaded.retain(|_, _, _| false);
        loop {
            let pause = self.pace.after_giving_up();
            if !pool.has_workers || !self.rest(pause) {
                return None;
            }
            if pool.update(|schedule| schedule.may_come_back(index))
                && let Ok(device) = self.open()
                && pool.update(|schedule| schedule.readmit(index))
            {
                return Some(device);
            }
        }
    }

    /// Gives `false` if the pool is ending.
    fn rest(&self, pause: Duration) -> bool {
        let end = Time::after(pause);
        while let epoch = self.pool.ending.epoch()
            && !self.pool.is_ending()
            && !end.has_passed()
        {
            self.pool.ending.sleep(epoch, end);
        }
        !self.pool.is_ending()
    }
}
