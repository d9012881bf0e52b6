//! A member's thread: it opens the device, keeps runs in flight on it, and restarts it when it is lost.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Weak};

use super::Pool;
use super::seat::Phase;
use super::shift::Shift;
use crate::executor::{Channel, without_advice};
use crate::model::error::{Error, Result};
use crate::model::id::Kind;
use crate::os::bell::Ticket;
use crate::os::clock::Time;
use crate::os::lock;
use crate::os::log::log;
use crate::runtime::instance::Instance;
use crate::runtime::requests::channel_of;
use crate::runtime::{device, restart};

pub struct Member {
    /// The ids of its instance, and of its device once that is open.
    pub instance: u64,
    pub device: AtomicU64,
    ordinal: u32,
    is_poked: AtomicBool,
    is_asleep: AtomicBool,
    /// It sleeps on this channel's bell, which the end of a run also rings.
    pub channel: Mutex<Weak<Channel>>,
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
    pub fn sleep(&self, channel: &Channel, ticket: Ticket, until: Time, arm: impl FnOnce() -> bool) {
        self.is_asleep.store(true, SeqCst);
        if !self.is_poked.load(SeqCst) && !arm() {
            channel.progress.sleep(ticket, until);
        }
        self.is_asleep.store(false, SeqCst);
    }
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
        let mut shift = Shift::new(pool, index, device);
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
            let cause = without_advice(&cause.message);
            return Error { message: format!("{}. Before that, {cause}", why.message), ..why };
        }
    }
}

pub fn channel(device: u64) -> Result<Arc<Channel>> {
    channel_of(Instance::of(device, Kind::Device)?, device)
}
