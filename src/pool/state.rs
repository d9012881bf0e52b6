//! What a pool's callers and threads share.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::data::keep_open::KeepOpen;
use super::data::staging::{Outputs, Staging};
use super::data::ticket::Ticket;
use super::schedule::Schedule;
use crate::gate;
use crate::model::error::{Error, Result};
use crate::os::bell::{Bell, Epoch};
use crate::os::clock::Time;
use crate::os::lock::{Guard, Lock, rank};
use crate::runtime::ops::sequence::Progress;
use crate::runtime::ops::watch::WatchQueue;
use crate::runtime::ops::{self, Deadline};

/// How long a run that no one wants may stay on the GPU before its worker is killed.
pub const UNWANTED_LIMIT: Duration = Duration::from_secs(10);
/// With no watchdog, how long a client's run may stay there. The others cannot be left to wait for it to be cancelled.
pub const SERVED_LIMIT: Duration = Duration::from_secs(10);

pub struct Pool {
    /// The id of the instance that it belongs to.
    pub owner: u64,
    pub members: Vec<Member>,
    pub schedule: Lock<Schedule, { rank::SCHEDULE }>,
    pub staging: Staging,
    /// Rung when the queue has room, an asset is installed, or a member's phase changes.
    pub changed: Bell,
    /// It is closed once nothing needs the pool, which then has no runs.
    pub watches: Arc<WatchQueue>,
    /// Its members are workers, and so can be cured of anything.
    pub has_workers: bool,
    pub has_watchdog: bool,
    /// Rung when it is ending, for members that are waiting to try again.
    pub ending: Bell,
    /// A shutdown's deadline has passed.
    pub is_given_up: AtomicBool,
}

/// A pool that stays open for as long as this is held.
pub struct OpenPool {
    pub pool: Arc<Pool>,
    pub keep_open: Arc<KeepOpen>,
}

impl Deref for OpenPool {
    type Target = Pool;

    fn deref(&self) -> &Pool {
        &self.pool
    }
}

impl Pool {
    pub fn lock(&self) -> Guard<'_, Schedule, { rank::SCHEDULE }> {
        self.schedule.lock()
    }

    /// Changes the schedule, and tells whoever that may concern.
    pub fn update<T>(&self, change: impl FnOnce(&mut Schedule) -> T) -> T {
        let mut schedule = self.lock();
        let result = change(&mut schedule);
        let writes = Vec::from_iter(std::iter::from_fn(|| schedule.take_finished_write()));
        schedule.follow_writes_if_due();
        schedule.set_suspects_apart();
        let concerned = schedule.take_concerned();
        let has_news = std::mem::take(&mut schedule.has_news);
        let hopeless = schedule.take_hopeless();
        let due_watches = schedule.take_due_watches();
        drop(schedule);
        for (index, member) in self.members.iter().enumerate() {
            if concerned >> index & 1 != 0 {
                member.wake();
            }
        }
        for (run, error) in hopeless {
            run.ticket.settle(Err(error));
        }
        for (write, outcome) in writes {
            write.ticket.settle(outcome.map(|()| Outputs::default()));
        }
        for (watch, result) in due_watches {
            self.watches.push(watch, result);
        }
        if has_news {
            self.changed.ring();
        }
        result
    }

    /// Gives the run of this number its result, unless it has one, and takes it out of the queue if it is there.
    pub fn cancel(&self, ticket: &Ticket, number: u64, why: Error) {
        ticket.cancelled_at.get_or_init(Time::now);
        ticket.settle(Err(why));
        self.update(|schedule| schedule.withdraw(number));
    }

    /// Repeats `attempt` until it gives something.
    pub fn wait<T>(
        &self,
        deadline: &Deadline,
        what: &str,
        mut attempt: impl FnMut(&mut Schedule) -> Option<Result<T>>,
    ) -> Result<T> {
        loop {
            let epoch = self.changed.epoch();
            let outcome = self.update(&mut attempt);
            if let Some(Ok(value)) = outcome {
                return Ok(value);
            }
            // Exit and shutdown stop the members. That makes an attempt fail, but they are the reason to give.
            ops::instance::check(self.owner)?;
            if let Some(failure) = outcome {
                return failure;
            }
            deadline.sleep(&self.changed, epoch, what)?;
        }
    }

    /// The deadline of a call that has no timeout of its own.
    pub fn deadline(&self) -> Result<Deadline> {
        ops::instance::deadline(self.owner)
    }

    /// Has every member look at the schedule, and at `is_ending`.
    pub fn wake_all(&self) {
        self.members.iter().for_each(Member::wake);
        self.ending.ring();
    }

    pub fn is_ending(&self) -> bool {
        self.watches.is_closed() || self.is_given_up.load(SeqCst) || gate::is_exiting()
    }
}

/// How others reach a member's thread.
#[derive(Default)]
pub struct Member {
    /// The ids of its instance, and of its device once that is open.
    pub instance: u64,
    pub device: AtomicU64,
    is_woken: AtomicBool,
    is_asleep: AtomicBool,
    /// It sleeps on its device's bell, which the end of a run also rings.
    pub progress: Lock<Option<Progress>>,
}

impl Member {
    pub fn new(instance: u64) -> Self {
        Self { instance, ..Self::default() }
    }

    /// Has it look at the schedule.
    pub fn wake(&self) {
        if !self.is_woken.swap(true, SeqCst)
            && self.is_asleep.load(SeqCst)
            && let Some(progress) = &*self.progress.lock()
        {
            progress.bell().ring();
        }
    }

    /// Whether it has been woken since it last asked.
    pub fn take_wake_up(&self) -> bool {
        self.is_woken.load(SeqCst) && self.is_woken.swap(false, SeqCst)
    }

    /// Sleeps unless it has been woken, or `arm` says that a run has finished.
    pub fn sleep(&self, bell: &Bell, epoch: Epoch, until: Time, arm: impl FnOnce() -> bool) {
        self.is_asleep.store(true, SeqCst);
        if !self.is_woken.load(SeqCst) && !arm() {
            bell.sleep(epoch, until);
        }
        self.is_asleep.store(false, SeqCst);
    }
}
