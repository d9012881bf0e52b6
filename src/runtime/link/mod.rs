//! A link: one instance's use of one GPU, from an open or a restart to a loss or a shutdown.
//!
//! All of it is under the instance's lock, so nothing here waits, apart from a [`wait::Blocker`].

pub mod copier;
mod deferred;
mod durable;
pub mod guest;
pub mod phase;
mod reports;
pub mod requests;
mod results;
mod spares;
mod spoil;
pub mod staging;
mod streams;
pub mod tally;
pub mod transfer;
pub mod twins;
pub mod wait;
pub mod watches;

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use self::durable::Durable;
use self::guest::Guest;
use self::phase::{Phase, Role};
use self::reports::Join;
use self::requests::Requests;
use self::results::{Objects, Results};
use self::spoil::Failed;
use self::staging::Staging;
use self::streams::Stream;
use self::transfer::Transfer;
use self::twins::Twins;
use self::wait::{Blocker, Goal, RETRY, Wait};
use self::watches::Watches;
use super::callback;
use super::handles::covered::Covered;
use super::handles::object::{Adopted, Object};
use super::handles::pinned::Written;
use crate::executor::{Channel, LANES};
use crate::model::device::DeviceInfo;
use crate::model::error::{Result, error};
use crate::model::kernel::parameter::Access;
use crate::model::work::command::{Mark, ZEROING_STREAM};
use crate::model::work::request::{Request, Resource};
use crate::os::clock::Time;
use crate::os::thread::Thread;

pub struct Link {
    /// A serial number of the instance's.
    pub key: u64,
    pub ordinal: u32,
    pub channel: Arc<Channel>,
    phase: Phase,
    pub role: Role,
    /// The executor's answer to the request to open, once it has come.
    opened: Option<Result<()>>,
    pub info: DeviceInfo,
    pub requests: Requests,
    pub results: Results,
    pub objects: Objects,
    pub durable: Durable,
    pub twins: Twins,
    pub staging: Staging,
    /// By their handles. One is absent while a thread is stepping it.
    pub transfers: FxHashMap<u64, Transfer>,
    pub watches: Watches,
    pub guest: Guest,
    /// Its foreign memory by number, with any release that gives that back; and the next number to try.
    pub foreign: FxHashMap<u32, Option<Adopted>>,
    next_foreign: u32,
    /// In a teardown: what the host left open, in the order to destroy it.
    pub leftovers: VecDeque<Object>,
    /// Writes to pinned memory that is closed, which the host may have kept, and read.
    pub closed_writes: Vec<Written>,
    /// The link that it replaced, whose executor may still hold memory.
    pub predecessor: Weak<Channel>,
    pub supervisor: Option<Thread>,
    /// By number. Includes closed streams whose work has not finished.
    streams: FxHashMap<u64, Stream>,
    /// The streams that may have unfinished work, deferred frees or leases of staging.
    busy: Vec<u64>,
    /// How many of the host's streams each feeder has.
    lane_load: [usize; LANES],
    /// How many launches, functions and stream calls it has had.
    launches: u64,
    /// Destroyed streams that have a failure to report.
    unreported: Vec<Covered>,
    /// Streams' waits for events that may not be over, oldest first.
    joins: Vec<Join>,
    /// Failures on the host's side, by the resource whose memory they have spoilt.
    failed: FxHashMap<Resource, Failed>,
    /// These two are kept only so that a launch need not allocate.
    records: Vec<u8>,
    pub launch_parts: Option<Box<LaunchParts>>,
}

/// A launch that has been checked and laid out.
#[derive(Default)]
pub struct LaunchParts {
    pub parameters: Vec<u8>,
    pub pointers: Vec<u8>,
    /// The writes on other streams that it must follow.
    pub after: Vec<Mark>,
    pub buffers: Vec<u64>,
    pub pinned: Vec<(u64, Access)>,
}

impl Link {
    /// Gives a number for `Resource::Foreign`.
    pub fn add_foreign(&mut self, lender: Option<Adopted>) -> u32 {
        let mut numbers = (self.next_foreign..=u32::MAX).chain(0..self.next_foreign);
        let number = numbers.find(|it| *it != 0 && !self.foreign.contains_key(it)).expect("there are fewer handles");
        self.next_foreign = number.wrapping_add(1);
        self.foreign.insert(number, lender);
        number
    }

    /// Puts the request to open in the channel.
    pub fn new(key: u64, ordinal: u32, channel: Arc<Channel>, open: Request) -> Result<Self> {
        channel.names.lock().ordinal = ordinal;
        let staging = Staging::over(channel.map(staging::BYTES)?);
        let mut link = Self {
            key,
            ordinal,
            phase: Phase::Opening,
            role: Role::Serving,
            opened: None,
            info: DeviceInfo::default(),
            requests: Requests::open(channel.clone(), open, staging.memory.clone())?,
            results: Results::new(&channel),
            objects: Objects::default(),
            durable: Durable::default(),
            twins: Twins::default(),
            staging,
            transfers: FxHashMap::default(),
            watches: Watches::default(),
            guest: Guest::default(),
            foreign: FxHashMap::default(),
            next_foreign: 0,
            leftovers: VecDeque::new(),
            closed_writes: Vec::new(),
            predecessor: Weak::new(),
            supervisor: None,
            streams: FxHashMap::default(),
            busy: Vec::new(),
            lane_load: [0; LANES],
            launches: 0,
            unreported: Vec::new(),
            joins: Vec::new(),
            failed: FxHashMap::default(),
            records: Vec::new(),
            launch_parts: None,
            channel,
        };
        link.add_stream(ZEROING_STREAM, 0, link.channel.zeroing.clone());
        // The zeroing stream has too little work to count.
        link.lane_load = [0; LANES];
        Ok(link)
    }

    /// Fails unless this thread may use the link.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        self.channel.check()?;
        if self.role == Role::Restoring && !callback::is_restoring(&self.channel) {
            return Err(error!(DeviceLost, "the device is being restored; cuhold_device_restart waits for that"));
        }
        Ok(())
    }

    /// Whether the executor that it replaced may still be holding memory.
    pub fn awaits_predecessor(&self) -> bool {
        let is_there =
            |old: Arc<Channel>| if old.has_worker() { old.worker.load(Relaxed) != 0 } else { !old.is_gone() };
        self.predecessor.upgrade().is_some_and(is_there)
    }

    /// What to wait on once the lock has been let go.
    pub fn blocker(&self, wait: Wait) -> Blocker {
        let goal = match wait {
            Wait::Mark(mark) => {
                self.queue(mark.stream).map_or(Goal::Time(Time(0)), |queue| Goal::Done(queue, mark.position))
            }
            Wait::Answer => Goal::Tail(self.channel.answers.clone(), self.requests.next_answer()),
            Wait::Retry => Goal::Time(Time::after(RETRY)),
        };
        Blocker { channel: self.channel.clone(), goal }
    }
}
